"""The Python source that repeats a run."""

from collections.abc import Sequence
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from napari_srhyper.io.files import PathLike
from napari_srhyper.io.settings_file import arguments_of
from napari_srhyper.pipeline.settings import Settings
from napari_srhyper.stacks.windows import Window


def python_call(
    settings: Settings,
    frame_axis: int | str | None = None,
    window: int | Window | None = None,
    *,
    paths: Sequence[PathLike] = (),
    is_stack: bool = False,
) -> str:
    """Python source that repeats a run, naming only what differs from the defaults.

    It reads `paths` if there are any. Otherwise it takes a variable: the `Stack` named `stack`
    if `is_stack` or if there is a frame axis or window, and else the array named `frames`.
    """
    defaults = arguments_of(Settings())
    chosen = arguments_of(settings) | {"frame_axis": frame_axis, "window": window}
    sources = {name: _source(value) for name, value in chosen.items()}
    if paths:
        function, data = "reconstruct_stack", f"sr.read({[str(path) for path in paths]!r})"
    elif is_stack or frame_axis is not None or window is not None:
        function, data = "reconstruct_stack", "stack"
    else:
        function, data = "reconstruct", "frames"
    arguments = [data] + [
        f"{name}={source}"
        for name, source in sources.items()
        if name == "factor" or source != _source(defaults.get(name))
    ]
    body = "".join(f"    {argument},\n" for argument in arguments)
    imports = "import numpy as np\n" if "np.array(" in body else ""
    return f"{imports}import napari_srhyper as sr\n\nresult = sr.{function}(\n{body})\n"


def _source(value: Any) -> str:
    if is_dataclass(value):
        inner = ", ".join(f"{name}={_source(item)}" for name, item in arguments_of(value).items())
        return f"sr.{type(value).__name__}({inner})"
    if isinstance(value, np.ndarray):
        return f"np.array({_source(value.tolist())})"
    if isinstance(value, list | tuple | range):
        inner = ", ".join(map(_source, value))
        return f"({inner})" if isinstance(value, tuple) and len(value) > 1 else f"[{inner}]"
    if isinstance(value, float) and not np.isfinite(value):
        return f"float('{value}')"
    return repr(value.item() if isinstance(value, np.generic) else value)
