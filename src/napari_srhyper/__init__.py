"""Multi-frame super-resolution with nothing to tune. Start with `reconstruct`."""

# Lazy, so that `srhyper --help` and napari's start-up do not wait for numba.
lazy from napari_srhyper.errors import InputError
lazy from napari_srhyper.infer.published import snr_improvement
lazy from napari_srhyper.io.batch import reconstruct_batch
lazy from napari_srhyper.io.psf_file import read_psf
lazy from napari_srhyper.io.read import read
lazy from napari_srhyper.io.settings_file import load_settings, save_settings
lazy from napari_srhyper.io.shift_file import load_shifts
lazy from napari_srhyper.io.stage_plan import plan_acquisition
lazy from napari_srhyper.io.tables import save_table
lazy from napari_srhyper.io.write import write
lazy from napari_srhyper.model.motion import Motion
lazy from napari_srhyper.model.psf import AiryPSF, DiskPSF, GaussianPSF, MoffatPSF
lazy from napari_srhyper.model.sampled_psf import SampledPSF
lazy from napari_srhyper.pipeline.result import Result
lazy from napari_srhyper.pipeline.run import reconstruct, steps
lazy from napari_srhyper.pipeline.settings import Settings
lazy from napari_srhyper.stacks.optics import MicroscopePSF
lazy from napari_srhyper.stacks.result import StackResult
lazy from napari_srhyper.stacks.run import reconstruct_stack, stack_steps
lazy from napari_srhyper.stacks.stack import Stack
lazy from napari_srhyper.stacks.windows import Window

__all__ = [
    "AiryPSF",
    "DiskPSF",
    "GaussianPSF",
    "InputError",
    "MicroscopePSF",
    "MoffatPSF",
    "Motion",
    "Result",
    "SampledPSF",
    "Settings",
    "Stack",
    "StackResult",
    "Window",
    "load_settings",
    "load_shifts",
    "plan_acquisition",
    "read",
    "read_psf",
    "reconstruct",
    "reconstruct_batch",
    "reconstruct_stack",
    "save_settings",
    "save_table",
    "snr_improvement",
    "stack_steps",
    "steps",
    "write",
]
