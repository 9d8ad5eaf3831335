"""What the writers store of a result, a few rows at a time."""

from collections.abc import Iterable, Iterator

import numpy as np

from napari_srhyper.stacks.layout import Index
from napari_srhyper.stacks.result import StackResult

BAND_VALUES = 2**24


def stored_images(result: StackResult) -> list[str]:
    """The names of the images that go into a file, in order."""
    uncertainty = ["uncertainty"] if result.first.uncertainty is not None else []
    return ["image", *uncertainty, "coverage"]


def bands(
    result: StackResult, name: str, flux: bool, order: Iterable[Index]
) -> Iterator[np.ndarray]:
    """Runs of rows as float32, plane after plane. What no frame saw is NaN."""
    height, width = result.grid_shape
    step = max(BAND_VALUES // width, 1)
    for index in order:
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


def meaning_of_values(flux: bool) -> str:
    return "flux per output pixel" if flux else "surface brightness, per input pixel"
