"""Settings as a JSON file."""

import json
import textwrap
from collections.abc import Hashable, Sequence
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any, NamedTuple, get_type_hints

import numpy as np
lazy from pydantic import ConfigDict, TypeAdapter, ValidationError

from napari_srhyper.errors import InputError
from napari_srhyper.io.atomic import replacing
from napari_srhyper.io.files import PathLike, blamed_on
from napari_srhyper.model.motion import Motion
from napari_srhyper.model.psf import PSF, AiryPSF, DiskPSF, GaussianPSF, MoffatPSF
from napari_srhyper.model.sampled_psf import SampledPSF
from napari_srhyper.pipeline.settings import Area, Settings
from napari_srhyper.stacks.optics import MicroscopePSF
from napari_srhyper.stacks.windows import Window

FORMAT_VERSION = 1
_PSFS = (AiryPSF, DiskPSF, GaussianPSF, MicroscopePSF, MoffatPSF, SampledPSF)
#: The classes that a file can hold, each as an object whose "kind" is its name.
_KINDS = {kind.__name__: kind for kind in (*_PSFS, Area, Motion, Window)}
#: What pydantic's errors ask for, in JSON's terms.
_WANTED = {
    "bool_type": "true or false",
    "int_type": "a whole number",
    "float_type": "a number",
    "string_type": "text",
    **dict.fromkeys(("is_instance_of", "sequence_str", "tuple_type"), "a list"),
}
#: How much of a wrong value an error quotes.
_SHOWN_LETTERS = 60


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
    with replacing(path) as temporary:
        temporary.write_text(settings_text(settings, frame_axis, window), encoding="ascii")


def settings_text(
    settings: Settings, frame_axis: int | str | None, window: int | Window | None
) -> str:
    """The contents of a settings file: ASCII, one setting to a line."""
    values = {"format_version": FORMAT_VERSION, "frame_axis": frame_axis, "window": window}
    lines = (
        f'  "{name}": {json.dumps(value, default=_encode)}'
        for name, value in (values | arguments_of(settings)).items()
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
        frame_axis, window = (
            _typed(SavedSettings, name, values.pop(name, None)) for name in ("frame_axis", "window")
        )
        return SavedSettings(_build(Settings, values), frame_axis, window)


def arguments_of(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in fields(value) if field.init}


def _encode(value: Any) -> Any:
    if type(value).__name__ in _KINDS:
        return {"kind": type(value).__name__} | arguments_of(value)
    if hasattr(value, "__array__") or isinstance(value, range):
        return np.asarray(value).tolist()
    raise InputError(f"A {type(value).__name__} cannot be saved in settings.")


def _decode(value: Any) -> Any:
    if isinstance(value, dict):
        arguments = dict(value)
        kind = arguments.pop("kind", None)
        if str(kind) not in _KINDS:
            raise InputError(f"{kind!r} is not a kind of PSF, motion, area or window.")
        return _build(_KINDS[kind], arguments)
    if isinstance(value, list):
        is_array = value and isinstance(value[0], list)
        return np.array(value, float) if is_array else tuple(map(_decode, value))
    return value


def _build(kind: Any, values: dict[str, Any]) -> Any:
    known = {field.name: field.default for field in fields(kind) if field.init}
    if unknown := [name for name in values if name not in known]:
        raise InputError(f"{unknown[0]!r} is not a setting. Use one of {', '.join(known)}.")
    if absent := [name for name in known if known[name] is MISSING and name not in values]:
        raise InputError(f"Its {kind.__name__} needs {' and '.join(absent)}.")
    return kind(**{name: _typed(kind, name, value) for name, value in values.items()})


def _typed(kind: Any, name: str, value: Any) -> Any:
    """The decoded value, if it has the type that `kind` declares for its field `name`."""
    # `Settings` imports these names for type checkers only.
    hints = get_type_hints(kind, localns={"np": np, "Motion": Motion, "PSF": PSF})
    hint: Any = str | Sequence[Hashable] if name == "noise_groups" else hints[name]  # any labels do
    adapter: TypeAdapter[Any] = TypeAdapter(
        hint, config=ConfigDict(strict=True, arbitrary_types_allowed=True)
    )
    try:
        adapter.validate_python(decoded := _decode(value))
    except ValidationError as error:
        wanted = dict.fromkeys(_WANTED.get(e["type"]) for e in error.errors())
        advice = " or ".join(filter(None, wanted)) or "of another kind"
        shown = textwrap.shorten(json.dumps(value), _SHOWN_LETTERS)
        raise InputError(f"{name} is {shown}, but it must be {advice}.") from error
    return decoded


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    names = [name for name, _ in pairs]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"It sets {repeated[0]} twice. Remove one.")
    return dict(pairs)
