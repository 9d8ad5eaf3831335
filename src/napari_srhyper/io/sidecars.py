"""Masks and weight maps that are kept in files of their own, beside a FITS image."""

import re
from pathlib import Path

from napari_srhyper.io.files import format_of

#: A pattern in an image's name, and what replaces it in the name of each sidecar.
_IMAGE_NAMES = {
    r"_(o[ops])i_": {"mask": r"_\1d_", "weight": r"_\1w_"},  # NOIRLab's pipelines, as for DECam
    r"_c0m(?=\.fits)": {"mask": "_c1m"},  # WFPC2
    r"_sci(?=\.fits)": {"weight": "_wht"},  # drizzle
    r"(?=\.fits)": {"weight": ".weight"},  # SWarp and SExtractor
}
_SIDECAR_NAME = re.compile(r"_o[ops][dw]_|(_c1m|_wht|\.weight)\.fits")


def sidecars_of(image: Path) -> dict[str, Path]:
    """The image's "mask" and "weight" files, where they exist."""
    found: dict[str, Path] = {}
    for pattern, replacements in _IMAGE_NAMES.items():
        for content, replacement in replacements.items():
            file = image.with_name(re.sub(pattern, replacement, image.name, count=1))
            if file != image and file.is_file():
                found.setdefault(content, file)
    return found


def is_sidecar(path: Path) -> bool:
    """Whether the file is named as a mask or a weight map."""
    return format_of(path) == "FITS" and bool(_SIDECAR_NAME.search(path.name))
