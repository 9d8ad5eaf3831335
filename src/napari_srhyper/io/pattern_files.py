"""A run's sensor pattern as two files, a dark and a flat, which `read` takes as they are."""

from pathlib import Path

import numpy as np
lazy import tifffile
lazy from astropy.io import fits

from napari_srhyper.errors import InputError
from napari_srhyper.io import ome_xml
from napari_srhyper.io.atomic import replacing
from napari_srhyper.io.files import CREATOR, WRITE_SUFFIXES, PathLike, format_of
from napari_srhyper.stacks.found_masters import found_masters
from napari_srhyper.stacks.result import StackResult
lazy from napari_srhyper.io.fits_header import AXIS_TYPES

SUFFIXES = {"TIFF": (".ome.tif", *WRITE_SUFFIXES["TIFF"]), "FITS": WRITE_SUFFIXES["FITS"]}


def pattern_paths(path: PathLike) -> tuple[Path, Path]:
    """For `camera.fits`: `camera_dark.fits` and `camera_flat.fits`."""
    if (kind := format_of(path, SUFFIXES)) is None:
        raise InputError(f"{path}: End the name of the dark and flat in .fits or .ome.tif.")
    name = Path(path).name
    cut = -max(len(end) for end in SUFFIXES[kind] if name.lower().endswith(end))
    dark, flat = (Path(path).with_name(f"{name[:cut]}_{x}{name[cut:]}") for x in ("dark", "flat"))
    return dark, flat


def save_pattern(path: PathLike, result: StackResult) -> None:
    """Write both of `pattern_paths`, replacing any that are there."""
    masters, (dark_path, flat_path) = found_masters(result), pattern_paths(path)
    save = _save_fits if format_of(path, SUFFIXES) == "FITS" else _save_tiff
    with replacing(dark_path) as dark, replacing(flat_path) as flat:
        for kind, temporary in (("dark", dark), ("flat", flat)):
            planes = np.array([getattr(own, kind) for own in masters], result.first.image.dtype)
            save(temporary, planes if len(planes) > 1 else planes[0], kind)


# Each file says what it is, so that in the frames' folder it is not taken as a frame.
def _save_fits(path: Path, image: np.ndarray, kind: str) -> None:
    channels = {"CTYPE3": AXIS_TYPES["C"]} if image.ndim > 2 else {}
    fits.writeto(path, image, fits.Header({"IMAGETYP": f"Master {kind}"} | channels))


def _save_tiff(path: Path, image: np.ndarray, kind: str) -> None:
    stated = {"axes": "CYX"[-image.ndim :], "Name": ome_xml.IMAGE, "Creator": CREATOR}
    stated["Description"] = f"Master {kind}"
    tifffile.imwrite(path, image, ome=True, photometric="minisblack", metadata=stated)
