"""Tie groups of frames together in brightness, sky level and position, where they overlap."""

import itertools
from dataclasses import replace

import numpy as np

from napari_srhyper.data.filters import closed, repeated
from napari_srhyper.data.frames import Frames
from napari_srhyper.data.patch import Patch, Regions
from napari_srhyper.infer.restoration import restore
from napari_srhyper.infer.term_fit import prior_variances
from napari_srhyper.infer.terms import Shifts
from napari_srhyper.measure.coadd import Coadd
from napari_srhyper.measure.overlap import MARGIN, Difference, difference
from napari_srhyper.model.motion import lattice
from napari_srhyper.model.parameters import Parameters

#: An overlap is compared if it is this many input pixels wide, on at most this many of them.
NARROWEST, MOST_CELLS = 2 * MARGIN + 1, 400**2


def tied(
    frames: Frames,
    parameters: Parameters,
    owners: np.ndarray,
    exposures: list[float],
    levels: bool,
    shifts: bool,
) -> Parameters:
    """`owners` numbers each frame's group, and `exposures` are the groups' rough gains.

    The `levels` and `shifts` change only as far as the overlaps show them to be wrong, and not at
    all for group 0.
    """
    parts = [parameters[np.flatnonzero(owners == n)] for n in range(len(exposures))]
    found = {
        (a, b): compared
        for a, b in itertools.combinations(range(len(parts)), 2)
        if (compared := _compared(frames, parts[a], parts[b], exposures[b] / exposures[a]))
    }
    if not found:
        return parameters
    first, second = np.array(list(found)).T
    links = np.eye(len(parts))[second] - np.eye(len(parts))[first]
    values, variances = (
        np.array([getattr(d, name) for d in found.values()]) for name in ("values", "variances")
    )
    logs, *moves = (_network(links, values[:, i], variances[:, i]) for i in range(3))
    if shifts:
        moved = parameters.motion.shifts + np.transpose(moves)[owners]
        parameters = Shifts().written(parameters, moved)
    if not levels:
        return parameters
    gains, seen = np.exp(logs), np.array([d.levels for d in found.values()])
    steps = seen[:, 1] / gains[second] - seen[:, 0] / gains[first]
    doubts = np.array([d.level_variance for d in found.values()]) / gains[second] ** 2
    gains = parameters.gains * gains[owners]
    offsets = parameters.offsets + gains * _network(links, steps, doubts)[owners]
    return replace(parameters, gains=gains, offsets=offsets)


def _network(links: np.ndarray, differences: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Each group's value less the first's, from `links @ values = differences`.

    The values are drawn from a Gaussian about zero, whose variance is what the differences show
    beyond their errors. Where they show nothing, it is zero.
    """
    variances = variances + 1e-12
    spread = prior_variances(differences[:, None], variances[:, None]).max() / 2
    if not spread:
        return np.zeros(links.shape[1])
    weighted = links.T / variances
    curvature = weighted @ links + np.eye(links.shape[1]) / spread
    values = np.linalg.lstsq(curvature, weighted @ differences)[0]
    return values - values[0]


def _compared(
    frames: Frames, first: Parameters, second: Parameters, gain: float
) -> Difference | None:
    outlines = [part.motion.to_grid(lattice(frames.shape)) for part in (first, second)]
    low = np.max([outline.min((0, 1)) for outline in outlines], 0)
    size = np.min([outline.max((0, 1)) for outline in outlines], 0) - low
    if size.min() < NARROWEST:
        return None
    shape = np.minimum(size, max(MOST_CELLS / size.min(), MOST_CELLS**0.5)).astype(int)
    regions = Regions.single((low + (size - shape) / 2).round().astype(int), tuple(shape.tolist()))
    images, noises, seen = [], [], []
    for part in (first, second):
        patch = Patch(frames, part, regions)
        coadd = Coadd.plain(restore(patch, part, None))
        images.append(patch.inside(coadd.image()))
        # Single bad pixels are bridged well enough. The top of a saturated star is not.
        covered = closed(patch.valid.any(0))
        if patch.saturated is not None:
            covered &= ~patch.saturated.any(0)
        seen.append(covered)
        variances = (coadd.shares**2 * coadd.variances).sum(0)
        noises.append(float(np.median(variances[covered])) + 1e-20 if covered.any() else 1.0)
    return difference(
        np.array(images), noises, repeated(seen[0] & seen[1], first.factor), first.factor, gain
    )
