"""Frames of any dimension, with what is known about them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np

from napari_srhyper.errors import InputError
from napari_srhyper.model.bayer import MOSAICS

if TYPE_CHECKING:  # not lazy, since a dataclass looks its fields' types up
    from astropy.wcs import WCS

#: The axis letters, which are tifffile's.
AXIS_NAMES = {
    "T": "time",
    "I": "frame",
    "Q": "unnamed",
    "C": "channel",
    "S": "colour",
    "Z": "plane",
    "E": "spectral",
    "R": "position",
    "Y": "y",
    "X": "x",
}
NO_UNIT = "pixel"
COLOURS = ("red", "green", "blue")
NORTH = "north"
#: The arrays of a `Stack` that describe its `data` pixel by pixel.
COMPANIONS = ("mask", "variance", "dark", "flat")
#: The arrays that are recorded with the frames, and so are read and moved with them.
RECORDED = ("data", "mask", "variance")


@dataclass(frozen=True, eq=False)
class Exposure:
    """Where one frame came from, and where it points."""

    name: str = ""
    #: Celestial, with two axes.
    wcs: WCS | None = None
    #: FITS keywords that describe the observation, such as OBJECT and EXPTIME.
    header: Mapping[str, Any] = field(default_factory=dict)
    #: Which of its file's several detectors took it, such as "CCDCHIP 2".
    detector: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Stack:
    """An n-dimensional array of frames and its calibration. Only `data` is needed.

    Attributes
    ----------
    data
        A numpy, masked, dask, zarr or HDF5 array.
    axes
        One letter of `AXIS_NAMES` per axis, ending in "YX", or "YXS" for RGB. By default the
        leading axes are "Q", unnamed.
    scale, units
        The step along each axis, and its unit as pint reads it ("um", "arcsec", "s").
        By default 1 and "pixel".
    channel_names
        One name per index of the "C" axis, or none.
    value_unit
        The unit of the values, as in FITS's BUNIT.
    mask, variance, dark, flat
        Each is (y, x), or broadcasts against `data`. True in `mask` marks a bad pixel.
    exposures
        One per index of the first axis, one for the whole stack, or none. Their WCS gives the
        starting positions.
    notes
        Plain sentences on what was skipped or assumed when the stack was made.
    channel_colours, wavelengths
        For each channel, or for the only one: its display colour as "#rrggbb", and its emission
        wavelength in nm. None where that is not known.
    position_names
        One name per index of the "R" axis, or that of the only position, or none.
    mosaic
        Of raw colour frames: the colours of rows 0-1 and columns 0-1 as they lie in `data`.
        One of "RGGB", "BGGR", "GRBG" and "GBRG". Of RGB frames: the pattern that they were
        interpolated from.
    saturation
        The value at which the sensor clips. The setting of that name overrides it.
    grid
        The result's grid on the sky: None (the reference frame's), "north" (north up and east
        left, without distortion), or the celestial WCS of the output pixels. If that has an
        `array_shape`, the result has that shape.
    """

    data: Any
    axes: str = ""
    scale: tuple[float, ...] = ()
    units: tuple[str, ...] = ()
    channel_names: tuple[str, ...] = ()
    value_unit: str = ""
    mask: Any = None
    variance: Any = None
    dark: Any = None
    flat: Any = None
    exposures: tuple[Exposure, ...] = ()
    name: str = "The stack"
    notes: tuple[str, ...] = ()
    channel_colours: tuple[str | None, ...] = ()
    wavelengths: tuple[float | None, ...] = ()
    position_names: tuple[str, ...] = ()
    mosaic: str | None = None
    saturation: float | None = None
    grid: WCS | str | None = None

    def __post_init__(self) -> None:
        for name in ("data", *COMPANIONS):
            object.__setattr__(self, name, _sliceable(getattr(self, name)))
        count = len(self.shape)
        if count < 2 or 0 in self.shape:
            raise InputError(f"{self.name} has shape {self.shape}, so it holds no image.")
        defaults = {
            "axes": "Q" * (count - 2) + "YX",
            "scale": (1.0,) * count,
            "units": (NO_UNIT,) * count,
        }
        for name, default in defaults.items():
            if not len(getattr(self, name)):
                object.__setattr__(self, name, default)
            if len(value := getattr(self, name)) != count:
                raise InputError(f"{self.name} has {count} axes, but its {name} is {value!r}.")
        if not self.axes.endswith(("YX", "YXS")) or not set(self.leading) <= set("TIQCSZER"):
            raise InputError(
                f"The axes {self.axes!r} must be letters of {''.join(AXIS_NAMES)} that end in YX, "
                "or in YXS for RGB."
            )
        if len(self.exposures) not in (0, 1, self.shape[0]):
            raise InputError(f"Give one exposure, or {self.shape[0]}, not {len(self.exposures)}.")
        for name in COMPANIONS:
            self._check_companion(name)
        self._check_colours()
        if self.grid not in (None, NORTH) and not getattr(self.grid, "is_celestial", False):
            raise InputError(
                f'The grid must be "{NORTH}" or a celestial WCS of two axes. For that of a file, '
                "give its name to `read`."
            )

    def _check_colours(self) -> None:
        if self.mosaic not in (None, *MOSAICS):
            raise InputError(f"The mosaic cannot be {self.mosaic!r}. Use {', '.join(MOSAICS)}.")
        for colour in filter(None, self.channel_colours):
            if not re.fullmatch("#[0-9a-fA-F]{6}", colour):
                raise InputError(f"The colour {colour!r} must be written like '#00ff00'.")

    def _check_companion(self, name: str) -> None:
        if (array := getattr(self, name)) is None or array.shape == self.frame_shape:
            return
        sizes = zip(array.shape[::-1], self.shape[::-1], self.axes[::-1], strict=False)
        if not 2 < len(array.shape) <= len(self.shape) or not all(
            size == wanted or (size == 1 and axis not in "YX") for size, wanted, axis in sizes
        ):
            raise InputError(
                f"The {name} has shape {array.shape}. Give one of shape {self.frame_shape} "
                f"or {self.shape}."
            )

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)

    @property
    def y_axis(self) -> int:
        """The index of the y axis. The x axis follows it."""
        return self.axes.rindex("Y")

    @property
    def leading(self) -> str:
        """The letters of the axes other than y and x."""
        return self.axes[: self.y_axis] + self.axes[self.y_axis + 2 :]

    @property
    def frame_shape(self) -> tuple[int, int]:
        return self.shape[self.y_axis], self.shape[self.y_axis + 1]

    @property
    def pixel_size(self) -> tuple[float, float]:
        """A pixel's height and width, in `unit`."""
        return self.scale[self.y_axis], self.scale[self.y_axis + 1]

    @property
    def unit(self) -> str:
        return self.units[self.y_axis + 1]

    @property
    def channel_axis(self) -> int | None:
        """The index of the axis of channels, or else of that of RGB colours."""
        return next((self.axes.index(letter) for letter in "CS" if letter in self.axes), None)

    @property
    def channel_count(self) -> int:
        return 1 if self.channel_axis is None else self.shape[self.channel_axis]

    @property
    def has_frames(self) -> bool:
        """Whether some axis is, or may be, one of frames."""
        return any(self.axes[axis] in "TIQ" for axis in self.frame_axis_choices)

    @property
    def has_wcs(self) -> bool:
        return any(exposure.wcs is not None for exposure in self.exposures)

    @property
    def detectors(self) -> tuple[str, ...]:
        """The detectors of a mosaic camera that the exposures come from, or none."""
        found = tuple(dict.fromkeys(exposure.detector for exposure in self.exposures))
        return found if any(found) else ()

    def require_placed_detectors(self) -> None:
        """Detectors see different parts of the sky, so only their WCS can join them."""
        unplaced = [exposure for exposure in self.exposures if exposure.wcs is None]
        if len(self.detectors) > 1 and unplaced:
            raise InputError(
                f"{self.name}: Its images come from different detectors, which only their WCS "
                f"can join, and {unplaced[0].name} is without one. Choose one detector with the "
                "extension option, such as 1 or SCI,2."
            )

    def without_wcs(self) -> Stack:
        stack = replace(self, exposures=tuple(replace(e, wcs=None) for e in self.exposures))
        stack.require_placed_detectors()
        return stack

    @property
    def frame_axis_choices(self) -> list[int]:
        """The axes that could hold the frames."""
        return [i for i, axis in enumerate(self.axes) if axis not in "YX" and self.shape[i] > 1]

    def describe_axis(self, axis: int) -> str:
        """Such as "axis 0 (T, time, 10 long)"."""
        letter = self.axes[axis]
        return f"axis {axis} ({letter}, {AXIS_NAMES[letter]}, {self.shape[axis]} long)"

    def find_frame_axis(self, choice: int | str | None = None) -> int:
        """The index of the frame axis, from an index, a letter, or else the axes' meanings."""
        possible = [i for i, axis in enumerate(self.axes) if axis not in "YX"]
        if not possible or (choice is None and self.axes == "YXS"):
            raise InputError(
                f"{self.name} is a single image. Give several frames of the same scene."
            )
        if choice is None:
            found = [i for i in possible if self.axes[i] in "TIQ"]
            found = [i for i in found if self.shape[i] > 1] or found[:1]
            if len(found) > 1 and [self.axes[i] for i in found].count("T") == 1:
                found = [i for i in found if self.axes[i] != "Q"]
            if len(found) == 1 and self.shape[found[0]] == 1 and self.frame_axis_choices:
                found = []
            problem = "does not say which axis holds the frames"
        else:
            if isinstance(choice, Integral):
                found = [i for i in possible if choice in (i, i - len(self.axes))]
            else:
                found = [i for i in possible if self.axes[i] == str(choice).upper()]
            problem = f"has no one frame axis {choice!r}"
        if len(found) != 1:
            raise InputError(
                f"{self.name} {problem}. Choose the frame axis from: "
                f"{'; '.join(map(self.describe_axis, self.frame_axis_choices or possible))}."
            )
        return found[0]

    def select(self, name: str, index: tuple[int | slice, ...]) -> Any:
        """Part of `data` or a companion, without reading it. `index` has one entry per axis."""
        array = getattr(self, name)
        if array is None or len(array.shape) == 2:
            return array
        skipped = len(index) - len(array.shape)
        sizes = zip(index[skipped:], array.shape, self.shape[skipped:], strict=True)
        part = array[tuple(key if size == full else 0 for key, size, full in sizes)]
        # Frames that were stored as the colours of one image come last.
        is_last = self.axes[-1] == "S" and isinstance(index[-1], slice) and part.ndim == 3
        return np.moveaxis(part, -1, 0) if is_last else part

    def __repr__(self) -> str:
        return f"<Stack {self.name!r} {self.axes} {self.shape}>"


def _sliceable(array: Any) -> Any:
    """An array whose slices cost nothing, unlike those of zarr and HDF5."""
    if hasattr(array, "chunks") and not isinstance(array, da.Array):
        return da.from_array(array, name=False)
    return array if array is None or hasattr(array, "shape") else np.asarray(array)
