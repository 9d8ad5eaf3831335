"""A result as FITS, OME-TIFF or OME-Zarr."""

from dataclasses import replace

from napari_srhyper.errors import InputError
from napari_srhyper.io.atomic import replacing, require_writable
from napari_srhyper.io.files import WRITE_SUFFIXES, PathLike, format_of
from napari_srhyper.io.ome_axes import OmeAxes
from napari_srhyper.pipeline.result import Result
from napari_srhyper.pipeline.settings import Settings
from napari_srhyper.stacks.layout import Layout
from napari_srhyper.stacks.result import StackResult
lazy from napari_srhyper.io.fits_writer import write_fits
lazy from napari_srhyper.io.tiff_writer import write_tiff
lazy from napari_srhyper.io.zarr_writer import write_zarr
lazy from napari_srhyper.stacks.value_units import Quantity, quantity_of


def write(path: PathLike, result: Result | StackResult, *, flux: bool = False) -> None:
    """Save a result as FITS, OME-TIFF or OME-Zarr, by the suffix, replacing any that is there.

    The image comes first, and is NaN where no frame saw the scene. Its uncertainty, the coverage,
    the frame table and the settings follow. Values keep the frames' surface brightness; `flux`
    divides them by `factor²`, so that a star's pixels sum to what they do in a frame.
    """
    result = StackResult.of(result) if isinstance(result, Result) else result
    check_output(path, result.layout, flux=flux)
    kind = format_of(path, WRITE_SUFFIXES)
    with replacing(path) as temporary:
        # Each library is imported only for its own files, since they are slow to load.
        if kind == "FITS":
            write_fits(temporary, result, flux)
        elif kind == "OME-Zarr":
            write_zarr(temporary, result, flux)
        else:
            write_tiff(temporary, result, flux)


def without_unwritten(settings: Settings) -> Settings:
    """The settings for a run that is only written to a file, which holds no residuals or draws."""
    return replace(settings, residuals=False, draws=0)


def check_output(path: PathLike, layout: Layout, *, flux: bool = False) -> None:
    """Raise now for what would stop `write` after a long run."""
    if format_of(path, WRITE_SUFFIXES) is None:
        raise InputError(f"{path}: End the name in .fits, .ome.tif or .ome.zarr.")
    require_writable(path)
    if format_of(path, WRITE_SUFFIXES) != "FITS":
        OmeAxes.of(layout)
    if flux and (unit := layout.stack.value_unit) and quantity_of(unit) is Quantity.INTENSITY:
        raise InputError(
            f"The frames are in {unit}, a surface brightness or another quantity that does "
            "not depend on the pixel size. Save them without the flux option."
        )
