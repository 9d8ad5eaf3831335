"""Pixel grids on the sky: from one WCS to another, and the WCS of a finer or undistorted grid."""

from collections.abc import Sequence

import numpy as np
from astropy.coordinates import (
    BarycentricMeanEcliptic,
    BaseCoordinateFrame,
    Galactic,
    SkyCoord,
    Supergalactic,
)
from astropy.wcs import WCS, NoConvergence, Sip
from astropy.wcs.utils import wcs_to_celestial_frame
from numpy.typing import ArrayLike

from napari_srhyper.errors import InputError
from napari_srhyper.model.motion import Motion, Shape, lattice
from napari_srhyper.stacks.stack import Exposure


def without_tables(wcs: WCS) -> WCS:
    """A copy that a FITS header alone can hold: no distortion look-up tables."""
    plain = wcs.deepcopy()
    plain.cpdis1 = plain.cpdis2 = plain.det2im1 = plain.det2im2 = None
    return plain


def undistorted(wcs: WCS) -> WCS:
    """A plain tangent projection with the linear terms of `wcs`."""
    plain = WCS(naxis=2)
    plain.wcs.ctype = [f"{kind[:4]}-TAN" for kind in wcs.wcs.ctype]
    plain.wcs.cd = wcs.pixel_scale_matrix
    for name in ("crpix", "crval", "radesys", "equinox"):
        setattr(plain.wcs, name, getattr(wcs.wcs, name))
    plain.wcs.set()
    return plain


def north_up(wcs: WCS, shape: Shape) -> WCS:
    """A tangent projection at the middle of a frame, with square pixels of the area there."""
    middle = (np.array([shape]) - 1) / 2
    plain = WCS(naxis=2)
    kinds = [wcs.wcs.ctype[axis] for axis in (wcs.wcs.lng, wcs.wcs.lat)]
    plain.wcs.ctype = [f"{kind[:4]}-TAN" for kind in kinds]
    plain.wcs.crval = wcs.all_pix2world(middle[:, ::-1], 0)[0, [wcs.wcs.lng, wcs.wcs.lat]]
    plain.wcs.crpix = middle[0, ::-1] + 1
    plain.wcs.radesys, plain.wcs.equinox = wcs.wcs.radesys, wcs.wcs.equinox
    # Longitude grows to the east, which is left. Only on the Sun does it grow to the west.
    directions = np.array([1 if kinds[0].startswith("HPLN") else -1, 1])
    plain.wcs.cdelt = directions  # pixels of a degree, in which the frame's are then measured
    plain.wcs.cdelt = directions * np.sqrt(abs(np.linalg.det(pixel_sides(wcs, middle, plain)[0])))
    plain.wcs.set()
    return plain


def pixel_sides(wcs: WCS, points: np.ndarray, grid: WCS) -> np.ndarray:
    """`(n, 2, 2)`: the Jacobian of `grid_pixels`, whose columns are a pixel's y and x sides."""
    sides = [
        grid_pixels(wcs, points + step, grid) - grid_pixels(wcs, points - step, grid)
        for step in np.eye(2) / 2
    ]
    return np.stack(sides, axis=2)


def motion_onto(grid: WCS, exposures: Sequence[Exposure], shape: Shape) -> Motion:
    """Where the exposures' pixels lie among the pixels of `grid`."""
    points = lattice(shape)
    mapped = []
    for frame, exposure in enumerate(exposures):
        assert exposure.wcs is not None
        try:
            mapped.append(grid_pixels(exposure.wcs, points, grid))
        except NoConvergence as failure:
            raise _elsewhere(frame, exposure) from failure
        if not np.isfinite(mapped[-1]).all():
            raise _elsewhere(frame, exposure)
    return Motion.from_points(points, np.array(mapped), shape)


def grid_pixels(wcs: WCS, points: np.ndarray, grid: WCS) -> np.ndarray:
    """Where the `(n, 2)` pixels (y, x) of `wcs` lie among those of `grid`."""
    grid.wcs.set()  # fills in the defaults that `_system` compares
    world = wcs.all_pix2world(points[:, ::-1], 0)[:, [wcs.wcs.lng, wcs.wcs.lat]]
    if _system(wcs) != _system(grid):
        source, target = _frame(wcs), _frame(grid)
        if source is None or target is None:
            raise InputError(
                f"The frames' WCS are in {_system(wcs)} and {_system(grid)} coordinates, which "
                "cannot be converted. Give only frames of one system, or ignore the WCS."
            )
        sky = (
            SkyCoord(*world.T, unit="deg", frame=source)
            .transform_to(target, merge_attributes=False)
            .spherical
        )
        world = np.stack([sky.lon.deg, sky.lat.deg], axis=-1)
    return np.asarray(grid.all_world2pix(world[:, [grid.wcs.lng, grid.wcs.lat]], 0))[:, ::-1]


def _system(wcs: WCS) -> str:
    """Such as "RA/DEC FK5 2000" or "HPLN/HPLT"."""
    equinox = "" if np.isnan(wcs.wcs.equinox) else f"{wcs.wcs.equinox:g}"
    return " ".join(filter(None, (f"{wcs.wcs.lngtyp}/{wcs.wcs.lattyp}", wcs.wcs.radesys, equinox)))


def _frame(wcs: WCS) -> BaseCoordinateFrame | None:
    """None for a system that moves with the observer or the date, such as solar or apparent."""
    if wcs.wcs.lngtyp == "RA" and wcs.wcs.radesys in ("ICRS", "FK5", "FK4", "FK4-NO-E"):
        return wcs_to_celestial_frame(wcs)
    # astropy would take ecliptic coordinates for equatorial ones.
    if wcs.wcs.lngtyp == "ELON" and wcs.wcs.radesys in ("ICRS", "FK5"):
        return BarycentricMeanEcliptic(equinox=f"J{np.nan_to_num(wcs.wcs.equinox, nan=2000)}")
    return {"GLON": Galactic(), "SLON": Supergalactic()}.get(wcs.wcs.lngtyp)


def _elsewhere(frame: int, exposure: Exposure) -> InputError:
    return InputError(
        f"The WCS of {exposure.name or f'frame {frame}'} puts it far from the reference frame, "
        "or partly off the sky. Remove that file, or ignore the WCS."
    )


def finer(wcs: WCS, factor: float, origin: ArrayLike) -> WCS:
    """The WCS of a grid `factor` times finer, which starts at the pixel `origin` (y, x)."""
    fine = without_tables(wcs)
    # FITS counts from 1, so the corner of the first pixel is at 0.5 on both grids.
    fine.wcs.crpix = (wcs.wcs.crpix - 0.5 - np.array(origin)[::-1]) * factor + 0.5
    if wcs.wcs.has_cd():
        fine.wcs.cd = wcs.wcs.cd / factor
    if wcs.wcs.has_pc() or not wcs.wcs.has_cd():
        # wcslib applies TPV and plate solutions between PC and CDELT, so they must see PC's
        # output unchanged. Otherwise CDELT stays the pixel size, as many programs assume.
        if _distorts_after_pc(wcs):
            fine.wcs.pc = wcs.wcs.get_pc() / factor
        else:
            fine.wcs.cdelt = wcs.wcs.get_cdelt() / factor
    if (sip := wcs.sip) is not None:
        a, b, ap, bp = (
            None if terms is None else terms * float(factor) ** (1 - sum(np.indices(terms.shape)))
            for terms in (sip.a, sip.b, sip.ap, sip.bp)
        )
        fine.sip = Sip(a, b, ap, bp, fine.wcs.crpix)
    fine.pixel_shape = None
    fine.wcs.set()
    return fine


def _distorts_after_pc(wcs: WCS) -> bool:
    header = wcs.to_header(relax=True)
    return header["CTYPE1"].endswith("TPV") or "CQDIS1" in header or "CQDIS2" in header
