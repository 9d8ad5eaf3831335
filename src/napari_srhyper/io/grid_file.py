"""The output grid that another FITS file gives."""

from astropy.wcs import WCS

from napari_srhyper.errors import InputError
from napari_srhyper.io.files import PathLike, blamed_on
from napari_srhyper.io.sources import open_series


def read_grid(path: PathLike) -> WCS:
    """The celestial WCS of the file's image, with that image's shape. Its pixels are not read."""
    stack, *others = open_series(path)
    with blamed_on(path, "an image"):
        if (wcs := stack.exposures[0].wcs) is None:
            raise InputError("It has no celestial WCS, so it gives no grid. Choose a FITS image.")
        if others or len(stack.exposures) > 1:
            raise InputError(
                "It holds several images, so it gives no one grid. Choose a file of one image, "
                "such as an earlier result."
            )
    grid = wcs.deepcopy()
    grid.array_shape = stack.frame_shape
    return grid
