"""Multi-frame super-resolution with nothing to tune. Start with `reconstruct`."""

from importlib import import_module
from typing import Any

# Names load on first use, so that `srhyper --help` and napari's start-up do not wait for numba.
_MODULE_OF = {
    "AiryPSF": "model.psf",
    "DiskPSF": "model.psf",
    "GaussianPSF": "model.psf",
    "InputError": "errors",
    "MicroscopePSF": "stacks.optics",
    "MoffatPSF": "model.psf",
    "Motion": "model.motion",
    "Result": "pipeline.result",
    "SampledPSF": "model.sampled_psf",
    "Settings": "pipeline.settings",
    "Stack": "stacks.stack",
    "StackResult": "stacks.result",
    "Window": "stacks.windows",
    "load_settings": "io.settings_file",
    "load_shifts": "io.shift_file",
    "plan_acquisition": "io.stage_plan",
    "read": "io.read",
    "read_psf": "io.psf_file",
    "reconstruct": "pipeline.run",
    "reconstruct_batch": "io.batch",
    "reconstruct_stack": "stacks.run",
    "save_settings": "io.settings_file",
    "save_table": "io.tables",
    "snr_improvement": "infer.published",
    "stack_steps": "stacks.run",
    "steps": "pipeline.run",
    "write": "io.write",
}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
