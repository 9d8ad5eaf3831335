"""Recognise a Bayer mosaic: in raw frames, and in RGB frames that were interpolated from one."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from napari_srhyper.model.bayer import MOSAICS, PHASES

#: More than one, since a frame may be blank.
FRAMES_ASKED = 2
#: Frames are looked at in blocks of this side, and in at most about this many of them.
BLOCK, MOST_BLOCKS = 16, 2048
#: In cycles per block: far enough from the pattern's frequency to hold none of its peak.
BESIDE = 5
#: The pattern's frequencies must have this many times the power of those beside them. Optics only
#: let power fall with frequency, and noise has the same at all.
PEAK = 3.0
#: That holds for a large frame. Chance adds up to this, over the root of the number of blocks.
CHANCE = 12.0
#: The two greens of a colour sensor differ by less than this share of the pattern's amplitude.
GREEN_IMBALANCE = 0.3
#: A pattern below this share of the scene's standard deviation is a grey sensor's own.
FAINTEST = 0.02
#: Measured values are at least this many times harder to predict than interpolated ones.
ROUGHER = 1.5


def seen_mosaic(frames: Iterable[Any]) -> str | None:
    """The pattern of `(y, x)` frames, or None if they show none.

    A mosaic moves the colours to the three Nyquist frequencies: `(R + B - 2 G) / 4` to the corner
    of the spectrum, and `(R - B) / 4` to both its edges, with signs that agree if red and blue lie
    on the main diagonal. Which of the two is red does not show, so red is put in the first row.
    """
    blocks = np.concatenate([_blocks(frame) for frame in frames])
    if not len(blocks):
        return None
    steps = np.arange(BLOCK)
    taper = np.sin(np.pi * (steps + 0.5) / BLOCK) ** 2
    waves = (
        taper / taper.sum() * np.exp(2j * np.pi * np.outer([0, BLOCK // 2, BESIDE], steps) / BLOCK)
    )
    spectra = waves @ (blocks - blocks.mean((1, 2), keepdims=True)) @ waves.T
    down, across, corner = (spectra[:, i, j].real for i, j in ((1, 0), (0, 1), (1, 1)))
    powers = np.mean(abs(spectra) ** 2, axis=0)
    beside = np.array([np.sqrt(powers[2, 0] * powers[0, 2]), powers[2, 2]])
    edges, needed = float(np.mean(down * across)), PEAK + CHANCE / np.sqrt(len(blocks))
    peaks = np.array([abs(edges), np.mean(corner**2)])
    if not (peaks > needed * beside).any() or peaks.sum() <= FAINTEST**2 * blocks.var():
        return None
    imbalance = np.mean((down - np.sign(edges) * across) ** 2) - needed * (
        powers[2, 0] + powers[0, 2]
    )
    if imbalance > GREEN_IMBALANCE**2 * peaks.sum():
        return None
    # Where red equals blue, the greens are the brighter pair.
    sign = edges if peaks[0] > needed * beside[0] else -corner.mean()
    return "RGGB" if sign > 0 else "GRBG"


def demosaiced_from(frames: Iterable[Any]) -> str | None:
    """The pattern that `(y, x, colour)` frames were interpolated from, or None.

    Interpolation is smooth, in the colour itself or in its difference from the others. So a
    colour's curvature, less what the others' explains, is largest where it was measured.
    """
    blocks = np.concatenate([_blocks(frame) for frame in frames])
    if not len(blocks):
        return None
    bends = np.diff(np.diff(blocks, 2, axis=1), 2, axis=2)  # now from the blocks' pixel (1, 1)
    roughness = np.empty((3, len(PHASES)))
    for place, (y, x) in enumerate(PHASES):
        own = bends[:, 1 - y :: 2, 1 - x :: 2].reshape(-1, 3)
        for colour in range(3):
            others = np.delete(own, colour, 1)
            explained = others @ np.linalg.lstsq(others, own[:, colour])[0]
            roughness[colour, place] = np.mean(abs(own[:, colour] - explained)) ** 2
    red, blue = roughness[[0, 2]].argmax(1)
    ordered = np.sort(roughness[[0, 2]])
    needed = ROUGHER + CHANCE / np.sqrt(bends[..., 0].size)
    if red + blue != 3 or not (ordered[:, -1] > needed * ordered[:, -2]).all():
        return None
    return next(mosaic for mosaic in MOSAICS if mosaic[red] == "R")


def _blocks(frame: Any) -> np.ndarray:
    """`(block, y, x, ...)`: blocks that start at even pixels, and hold only numbers."""
    rows, columns = (n // BLOCK for n in frame.shape[:2])
    step = int(np.sqrt(rows * columns / MOST_BLOCKS)) + 1
    whole = np.asanyarray(frame[: rows * BLOCK, : columns * BLOCK])
    tiled = whole.reshape(rows, BLOCK, columns, BLOCK, *frame.shape[2:]).swapaxes(1, 2)
    blocks = np.ma.filled(tiled[::step, ::step].astype(float), np.nan).reshape(-1, *tiled.shape[2:])
    return blocks[(abs(blocks) < np.finfo(np.float32).max).all(tuple(range(1, blocks.ndim)))]
