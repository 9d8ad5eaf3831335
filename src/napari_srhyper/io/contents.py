"""What every writer stores of a result: its images, a few rows at a time, and their meaning."""

from collections.abc import Iterable, Iterator

import numpy as np

from napari_srhyper.io.settings_file import settings_text
from napari_srhyper.stacks.layout import Index
from napari_srhyper.stacks.result import StackResult

#: Images are written about this many values at a time, which bounds the memory.
BAND_VALUES = 2**24
#: The images that are small squares around a middle pixel, and not on the output's grid.
KERNELS = ("psf_image", "noise_correlation")


def stored_images(result: StackResult) -> list[str]:
    """The names of the images that go into a file, in order."""
    names = "image", "uncertainty", "coverage", *KERNELS
    return [name for name in names if getattr(result.first, name) is not None]


def stored_shape(result: StackResult, name: str) -> tuple[int, int]:
    """The height and width of each plane of an image."""
    if name not in KERNELS:
        return result.grid_shape
    side = max(len(getattr(plane, name)) for plane in result.planes.values())
    return side, side


def stored_settings(result: StackResult) -> str:
    """The text of the settings file that repeats the run."""
    return settings_text(result.settings, result.layout.frame_axis, result.layout.window)


def bands(
    result: StackResult, name: str, flux: bool, order: Iterable[Index]
) -> Iterator[np.ndarray]:
    """Runs of rows as float32, plane after plane. What no frame saw is NaN."""
    height, width = stored_shape(result, name)
    step = max(BAND_VALUES // width, 1)
    for index in order:
        if name in KERNELS:
            kernel = getattr(result.planes[index], name)
            yield np.pad(kernel, (height - len(kernel)) // 2)
            continue
        image, coverage = (result.plane_array(part, index) for part in (name, "coverage"))
        for top in range(0, height, step):
            band = np.array(image[top : top + step], np.float32)
            if name != "coverage":
                band[np.asarray(coverage[top : top + step]) == 0] = np.nan
                if flux:
                    band /= result.settings.factor**2
            yield band


def display_range(result: StackResult, flux: bool, planes: Iterable[Index]) -> tuple[float, float]:
    """The lowest and highest value that is stored of these planes of the image."""
    seen = (band[np.isfinite(band)] for band in bands(result, "image", flux, planes))
    ends = [end for values in seen if values.size for end in (values.min(), values.max())] or [0]
    return float(min(ends)), float(max(ends))


def purpose_of(result: StackResult) -> str:
    """Which kind of image it is, in the words of the widget's choice."""
    if result.settings.method == "linear":
        return "one to measure: every source has the same PSF"
    return "the sharpest picture: its PSF may vary from source to source"


def meaning_of_values(flux: bool) -> str:
    return "flux per output pixel" if flux else "surface brightness, per input pixel"
