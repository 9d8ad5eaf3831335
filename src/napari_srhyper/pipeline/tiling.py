"""Divide the output into tiles of one size, which overlap by enough to leave no seam."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from napari_srhyper.data.patch import Regions, grid_around
from napari_srhyper.model.flow import REPORT_STEP, ROOM
from napari_srhyper.model.grid import grid_of
from napari_srhyper.model.motion import Motion, lattice
from napari_srhyper.model.parameters import Parameters
from napari_srhyper.pipeline.settings import Area

#: A tile's side in output pixels, at most, so that its FFTs stay in the processor's cache.
TILE_SIDE = 900
#: What starting a tile costs, in output pixels.
TILE_OVERHEAD = 50_000
#: Frame pixels in a tile, at most, which bounds memory for any number of frames.
TILE_SAMPLES = 16_000_000
#: Input pixels kept around the output, where shifted frames still have data.
RIM = 2
#: Where the data are clear up to the grid's limit, a border rings this many input pixels further.
RINGING = 14


@dataclass(frozen=True)
class Tile:
    regions: Regions
    #: The input-sized cells that this tile supplies: within the output, and within its region.
    target: tuple[slice, slice]
    source: tuple[slice, slice]

    @property
    def sparse(self) -> tuple[slice, ...]:
        """The `source` cells whose targets are multiples of `REPORT_STEP`."""
        return tuple(
            slice(source.start + -target.start % REPORT_STEP, source.stop, REPORT_STEP)
            for source, target in zip(self.source, self.target, strict=True)
        )


def scaled(cells: tuple[slice, slice], factor: int) -> tuple[slice, ...]:
    return tuple(slice(s.start * factor, s.stop * factor) for s in cells)


def output_extent(motion: Motion, extent: str | Area) -> tuple[tuple[int, int], tuple[int, int]]:
    """The output's origin and shape, in input pixels."""
    if isinstance(extent, Area):
        return extent.origin, extent.shape
    if extent == "reference":
        return (0, 0), motion.shape
    places = motion.to_grid(lattice(motion.shape)).round().astype(int).reshape(-1, 2)
    (top, left), (height, width) = places.min(0).tolist(), (np.ptp(places, axis=0) + 1).tolist()
    return (top, left), (height, width)


def influence(parameters: Parameters) -> tuple[int, int]:
    """How many input pixels away the blur, and then the whole restoration, still matter."""
    grid = grid_of((48, 48), parameters.factor)
    data = parameters.data_spectrum(grid)
    shares = data / (data + parameters.alpha * grid.laplacian**2 + 1e-30)
    # The area of a pass band is inverse to the area of its kernel.
    blur, smoothing = ((grid.mean(a) * grid.factor**2) ** -0.5 for a in (data / data[0, 0], shares))
    ringing = RINGING * shares[0, -2]  # just below the grid's limit
    reach = math.ceil(3 * blur + 2 * smoothing + ringing + 2)
    return min(int(2 * max(blur - 1.5, 0)), 32), min(reach, 64)


def tiles_of(
    origin: tuple[int, int], shape: tuple[int, int], parameters: Parameters, at_once: int = 0
) -> list[Tile]:
    """A tile holds `at_once` frames at a time, if not all."""
    blur, margin = influence(parameters)
    margin += ROOM * parameters.has_flow
    # A tile's work takes some 50 times its image's memory, so small jobs get smaller tiles.
    job = math.prod(shape) * (parameters.factor**2 + len(parameters))
    side = min(max(math.isqrt(job // 13), TILE_SIDE // 2), TILE_SIDE) // parameters.factor
    side = min(side, math.isqrt(TILE_SAMPLES // (at_once or len(parameters))))
    side, rim = max(side, 4 * margin), RIM + blur
    fewest = [max(1, math.ceil((n - 2 * margin) / (side - 2 * margin))) for n in shape]

    def cost(counts: tuple[int, ...]) -> tuple[bool, float]:
        """Whether tiles are too large, and the time on two cores, so that all machines agree."""
        height, width = (_split(n, c, margin, rim)[0] for n, c in zip(shape, counts, strict=True))
        grid = grid_around((height, width), parameters.factor)
        seconds = math.ceil(math.prod(counts) / 2) * (math.prod(grid.fine_shape) + TILE_OVERHEAD)
        return height * width > 1.1 * (side + 2 * rim) ** 2, seconds

    choices = (
        range(max(c - 1, 1), c + 1 + 2 * (n > 4 * margin))
        for n, c in zip(shape, fewest, strict=True)
    )
    counts = min(itertools.product(*choices), key=cost)
    (height, rows), (width, columns) = (
        _split(n, count, margin, rim) for n, count in zip(shape, counts, strict=True)
    )
    return [
        Tile(Regions.single(np.add(origin, (top, left)), (height, width)), (y, x), (v, u))
        for (top, y, v), (left, x, u) in itertools.product(rows, columns)
    ]


def _split(
    length: int, count: int, margin: int, rim: int
) -> tuple[int, list[tuple[int, slice, slice]]]:
    """The regions' size along one axis, and each one's start, target and source."""
    size = math.ceil((length + 2 * rim + 2 * margin * (count - 1)) / count)
    starts = np.linspace(-rim, length + rim - size, count).round().astype(int).tolist()
    cuts = [0, *((a + size + b) // 2 for a, b in itertools.pairwise(starts)), length]
    return size, [
        (start, slice(low, high), slice(low - start, high - start))
        for start, (low, high) in zip(starts, itertools.pairwise(cuts), strict=True)
    ]
