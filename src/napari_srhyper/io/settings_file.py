"""Settings as a JSON file, and as the Python call that repeats a run."""

import json
from collections.abc import Sequence
from dataclasses import MISSING, fields, is_dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import napari_srhyper
from napari_srhyper.errors import InputError
from napari_srhyper.io.files import PathLike, blamed_on, replacing
from napari_srhyper.pipeline.settings import Settings
from napari_srhyper.stacks.windows import Window

FORMAT_VERSION = 1


class SavedSettings(NamedTuple):
    """The arguments of `stack_steps` that a settings file holds."""

    settings: Settings
    frame_axis: int | str | None = None
    window: int | Window | None = None


def save_settings(
    path: PathLike,
    settings: Settings,
    frame_axis: int | str | None = None,
    window: int | Window | None = None,
) -> None:
    """Write every setting to a JSON file, which replaces any that is there."""
    with replacing(path) as draft:
        draft.write_text(settings_text(settings, frame_axis, window), encoding="ascii")


def settings_text(
    settings: Settings, frame_axis: int | str | None, window: int | Window | None
) -> str:
    """The contents of a settings file: ASCII, one setting to a line."""
    values = {"format_version": FORMAT_VERSION, "frame_axis": frame_axis, "window": window}
    lines = (
        f'  "{name}": {json.dumps(value, default=_encode)}'
        for name, value in (values | _arguments(settings)).items()
    )
    return "{\n" + ",\n".join(lines) + "\n}\n"


def load_settings(path: PathLike) -> SavedSettings:
    """Read a file that `save_settings` wrote. Settings that it lacks keep their defaults."""
    with blamed_on(path, "JSON settings"):
        values = json.loads(Path(path).read_bytes(), object_pairs_hook=_without_repeats)
        if not isinstance(values, dict) or "format_version" not in values:
            raise InputError('It has no "format_version", so it is not a settings file.')
        if (version := values.pop("format_version")) != FORMAT_VERSION:
            raise InputError(
                f"It has format version {version!r}, and this napari-srhyper reads version "
                f"{FORMAT_VERSION}. Update napari-srhyper, or save the settings again."
            )
        frame_axis, window = values.pop("frame_axis", None), values.pop("window", None)
        window = _decode(window)
        return SavedSettings(_build(Settings, values), frame_axis, window)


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
    defaults = _arguments(Settings())
    chosen = _arguments(settings) | {"frame_axis": frame_axis, "window": window}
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
    numpy = "import numpy as np\n" if "np.array(" in body else ""
    return f"{numpy}import napari_srhyper as sr\n\nresult = sr.{function}(\n{body})\n"


def _arguments(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in fields(value) if field.init}


def _encode(value: Any) -> Any:
    if is_dataclass(value) and type(value).__name__ in napari_srhyper.__all__:
        return {"kind": type(value).__name__} | _arguments(value)
    if isinstance(value, np.ndarray | np.generic | range):
        return np.asarray(value).tolist()
    raise InputError(f"A {type(value).__name__} cannot be saved in settings.")


def _decode(value: Any) -> Any:
    if isinstance(value, dict):
        arguments = dict(value)
        kind = arguments.pop("kind", None)
        if kind not in napari_srhyper.__all__ or not kind.endswith(("PSF", "Motion", "Window")):
            raise InputError(f"{kind!r} is not a kind of PSF, motion or window.")
        return _build(getattr(napari_srhyper, kind), arguments)
    if isinstance(value, list):
        is_array = value and isinstance(value[0], list)
        return np.array(value, float) if is_array else tuple(map(_decode, value))
    return value


def _build(kind: Any, values: dict[str, Any]) -> Any:
    known = {field.name: field.default for field in fields(kind) if field.init}
    for name, value in values.items():
        if name not in known:
            raise InputError(f"{name!r} is not a setting. Use one of {', '.join(known)}.")
        if isinstance(known[name], bool) != isinstance(value, bool):
            must = "must" if isinstance(known[name], bool) else "cannot"
            raise InputError(f"{name} is {json.dumps(value)}, but it {must} be true or false.")
        if isinstance(known[name], tuple) and not isinstance(value, list):
            raise InputError(f"{name} is {json.dumps(value)}, but it must be a list.")
    if absent := [name for name in known if known[name] is MISSING and name not in values]:
        raise InputError(f"Its {kind.__name__} needs {' and '.join(absent)}.")
    return kind(**{name: _decode(value) for name, value in values.items()})


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    names = [name for name, _ in pairs]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"It sets {repeated[0]} twice. Remove one.")
    return dict(pairs)


def _source(value: Any) -> str:
    if is_dataclass(value):
        inner = ", ".join(f"{name}={_source(item)}" for name, item in _arguments(value).items())
        return f"sr.{type(value).__name__}({inner})"
    if isinstance(value, np.ndarray):
        return f"np.array({_source(value.tolist())})"
    if isinstance(value, list | tuple | range):
        inner = ", ".join(map(_source, value))
        return f"({inner})" if isinstance(value, tuple) and len(value) > 1 else f"[{inner}]"
    if isinstance(value, float) and not np.isfinite(value):
        return f"float('{value}')"
    return repr(value.item() if isinstance(value, np.generic) else value)
