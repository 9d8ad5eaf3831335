"""Check the arrays against the settings, and turn the settings into one entry per frame."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import psutil
lazy import dask.array

from napari_srhyper.data.frames import Frames
from napari_srhyper.errors import InputError
from napari_srhyper.infer.hyperparameters import Constraints
from napari_srhyper.model.motion import Motion
from napari_srhyper.model.psf import PSF
from napari_srhyper.pipeline.settings import Settings

MOST_FRAMES = 20_000
#: Of a frame, in pixels.
LONGEST_SIDE = 32_768
#: In input pixels. A PSF is wider if it passes less than `_LEAST_CONTRAST` at twice that period.
WIDEST_PSF = 24
_LEAST_CONTRAST = 0.15
#: The least and the most that a frame's pixel may be scaled by, on its way onto the grid.
SCALE_RANGE = 0.8, 1.25


@dataclass(frozen=True)
class Inputs:
    """A run's frames and settings, known to suit each other."""

    frames: Frames
    settings: Settings
    psfs: tuple[PSF | None, ...]
    #: None when the positions are unknown.
    motion: Motion | None
    #: The noise groups, and any fixed alpha and noise variances, in the frames' own units.
    given: Constraints
    #: That of the result.
    dtype: type
    #: Whether the frames are one window of a movie, in which light that varies is signal.
    is_movie: bool = False


def checked(data: Any, settings: Settings, is_movie: bool = False, **known: Any) -> Inputs:
    """Raise unless the frames and settings suit. `known` is the mask, variance, dark and flat."""
    data = _frames(data)
    count = data.shape[0]
    known = {name: _pixel_map(name, a, data.shape) for name, a in known.items() if a is not None}
    for what, numbers in (("reference", [settings.reference or 0]), ("excluded", settings.exclude)):
        for number in numbers:
            if not (isinstance(number, Integral) and 0 <= int(number) < count):
                raise InputError(
                    f"There is no {what} frame {number!r}. Frames count from 0 to {count - 1}."
                )
    return Inputs(
        Frames(data, saturation=settings.saturation, **known),
        settings,
        _psfs(settings, count),
        given_motion(settings, data.shape),
        _constraints(settings, count),
        result_dtype(data.dtype),
        is_movie,
    )


def result_dtype(dtype: Any) -> type:
    """For frames of `dtype`. Single precision holds neither doubles nor large whole numbers."""
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


def result_bytes(
    settings: Settings, shape: Sequence[int], frames: Sequence[int], dtype: Any, colours: int = 1
) -> int:
    """The size of the arrays of one result, which covers `shape` input pixels in each colour.

    `frames` is the `(frame, y, x)` shape of its input, and `dtype` is the input's.
    """
    size = np.dtype(result_dtype(dtype)).itemsize
    images = 3 + settings.has_uncertainty + settings.draws  # with `g_sum` and `aligned_mean`
    # The coverage has two bytes a pixel, and the reference frame is not enlarged.
    per_pixel = settings.factor**2 * (images * size + 2) + size
    residuals = settings.residuals * math.prod(frames) * size
    return int(colours * math.prod(shape) * per_pixel + residuals)


def require_memory(needed: float, shape: Sequence[int]) -> None:
    """Refuse a result of `shape` output pixels if its `needed` bytes are not free."""
    if needed > (free := psutil.virtual_memory().available):
        pixels = " x ".join(map(str, shape))
        raise InputError(
            f"A result of {pixels} pixels needs {needed / 1e9:.1f} GB of memory, "
            f"and {free / 1e9:.1f} GB is free. Use a smaller factor, crop the frames, or run the "
            "srhyper command, which keeps the result on disk."
        )


def _array(name: str, value: Any) -> Any:
    """A plain, masked or dask array of real numbers. Nothing is read from disk."""
    if not (isinstance(value, np.ndarray) or hasattr(value, "compute")):
        try:
            if hasattr(value, "chunks") and hasattr(value, "shape"):  # zarr or HDF5
                return dask.array.from_array(value)
            masked = isinstance(value, list | tuple) and any(map(np.ma.isMaskedArray, value))
            value = np.ma.stack(value) if masked else np.asarray(value)
        except ValueError as error:
            raise InputError(f"The {name} differ in size. Crop them to one size.") from error
    if value.dtype.kind not in "biuf":
        raise InputError(f"The {name} must hold real numbers, not {value.dtype}.")
    # A subclass such as astropy's Quantity would bring its own arithmetic.
    return (
        np.asarray(value)
        if isinstance(value, np.ndarray) and not np.ma.isMaskedArray(value)
        else value
    )


def _frames(data: Any) -> Any:
    data = _array("frames", data)
    if 0 in data.shape:
        raise InputError(f"The stack is empty: its shape is {data.shape}. Give at least one frame.")
    if data.ndim != 3:
        advice = "Give a stack of shifted frames" if data.ndim < 3 else "Pick one channel and plane"
        raise InputError(
            f"The frames must be (frame, y, x), but their shape is {data.shape}. {advice}."
        )
    if data.shape[0] > MOST_FRAMES or max(data.shape[1:]) > LONGEST_SIDE:
        raise InputError(
            f"A stack of shape {data.shape} is past the limit of {MOST_FRAMES} frames of "
            f"{LONGEST_SIDE} pixels a side. Crop it, or reconstruct it in windows of frames."
        )
    return data


def _pixel_map(name: str, value: Any, shape: tuple[int, ...]) -> Any:
    """A mask, variance, dark or flat as `(1 or frame, y, x)`, for frames of `shape`."""
    value = _array(f"{name} frames", value)
    if np.ma.isMaskedArray(value):
        value = np.ma.filled(value.astype(float), np.nan)  # which counts as masked too
    if value.ndim == 0:
        value = np.broadcast_to(value, shape[1:])
    if value.shape not in (shape, shape[1:], (1, *shape[1:])):
        raise InputError(
            f"The {name} has shape {value.shape}. It must match one frame, {shape[1:]}, "
            f"or the stack, {shape}."
        )
    if name != "mask" and value.dtype.kind != "f":
        value = value.astype(np.result_type(value.dtype, np.float32))  # unsigned would wrap around
    return value[None] if value.ndim == 2 else value


def _psfs(settings: Settings, count: int) -> tuple[PSF | None, ...]:
    psf = None if isinstance(settings.psf, str) else settings.psf
    psfs = tuple(psf) if isinstance(psf, Sequence) else (psf,) * count
    if not all(p is None or isinstance(p, PSF) for p in (*psfs, settings.output_psf)):
        raise InputError(
            "A PSF must be one such as GaussianPSF(fwhm=1), or SampledPSF(image, pixel_size) "
            "for an image of it."
        )
    lowest = np.array([0, 1 / (2 * WIDEST_PSF)])
    if any(abs(p.otf(lowest, lowest)).min() < _LEAST_CONTRAST for p in set(psfs) if p is not None):
        raise InputError(
            f"The PSF is more than about {WIDEST_PSF} input pixels wide. Check that its size is in "
            "input pixels, or bin the frames first."
        )
    if len(psfs) != count:
        raise InputError(f"There are {len(psfs)} PSFs for {count} frames. Give one, or one each.")
    return psfs


def given_motion(settings: Settings, shape: tuple[int, int, int]) -> Motion | None:
    """The `shifts` setting, in any of its forms, for frames of `shape` `(frame, y, x)`."""
    shifts, factor, count = settings.shifts, settings.factor, shape[0]
    if shifts is None:
        return None
    if isinstance(shifts, str):
        if count != factor**2:
            raise InputError(
                f'"grid" shifts at factor {factor} need {factor**2} frames, but there are {count}. '
                "Change the factor, or let the shifts be estimated."
            )
        shifts = np.indices((factor, factor)).reshape(2, -1).T / factor
    if isinstance(shifts, Motion):
        if tuple(shifts.shape) != shape[1:] and not shifts.is_translation:
            raise InputError(
                f"The motion is for frames of {shifts.shape}, not {shape[1:]}. Estimate it anew."
            )
        motion = Motion(np.array(shifts.coefficients, float), shape[1:], shifts.certain)
    else:
        shifts = np.asarray(_array("shifts", shifts), float)
        if shifts.shape[1:] not in ((2,), (2, 3), (3, 3)):
            raise InputError(
                f"The shifts have shape {shifts.shape}. Give each frame (dy, dx) or a 2 x 3 matrix."
            )
        if not np.isfinite(shifts).all():
            raise InputError("The shifts hold NaN or infinity. Give a number for every frame.")
        if shifts.shape[1:] == (3, 3) and not np.allclose(shifts[:, 2], (0, 0, 1)):
            raise InputError("The transforms must be affine: their last row is (0, 0, 1).")
        motion = (Motion.from_shifts if shifts.ndim == 2 else Motion.from_matrices)(
            shifts, shape[1:]
        )
    if len(motion) != count:
        raise InputError(f"There are {len(motion)} shifts for {count} frames. Give one for each.")
    if settings.extent == "reference" and (abs(motion.shifts) >= shape[1:]).any(1).all():
        raise InputError(
            "At these shifts no frame overlaps the output. Check their unit (input pixels), "
            "and subtract the reference frame's position from all of them."
        )
    scales = np.linalg.svd(motion.linear, compute_uv=False)
    if scales.min() < SCALE_RANGE[0] or scales.max() > SCALE_RANGE[1]:
        raise InputError(
            "The transforms change the pixel size by more than a fifth. "
            "Reconstruct frames of one pixel size at a time."
        )
    return motion


def _constraints(settings: Settings, count: int) -> Constraints:
    labels: Any = settings.noise_groups
    if isinstance(labels, str):
        labels = np.arange(count) * (labels == "frame")
    if np.shape(labels) != (count,):
        raise InputError(f"noise_groups needs one label for each of the {count} frames.")
    variances = None
    if settings.noise_variance is not None:
        variances = np.asarray(_array("noise variances", settings.noise_variance), float)
        if (
            variances.shape not in ((), (count,))
            or not (np.isfinite(variances) & (variances > 0)).all()
        ):
            raise InputError(f"noise_variance must be one number above zero, or {count} of them.")
        variances = variances * np.ones(count)
    return Constraints(np.unique(labels, return_inverse=True)[1], settings.alpha, variances)
