"""Recognise a Bayer mosaic: in raw frames, and in RGB frames that were interpolated from one."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from napari_srhyper.model.bayer import MOSAICS, PHASES, colour_numbers

#: More than one, since a frame may be blank.
FRAMES_ASKED = 2
#: Frames are looked at in square blocks of this side. Fewer than the least show nothing for sure.
BLOCK, FEWEST_BLOCKS = 16, 4
#: About as many blocks of a frame as each of the two tests needs.
RAW_BLOCKS, RGB_BLOCKS = 2048, 128
#: In cycles per block: far enough from the pattern's frequency to hold none of its peak.
BESIDE = 5
#: The pattern's frequencies must have this many times the power of those beside them. Optics only
#: let power fall with frequency, and noise has the same at all.
PEAK = 3.0
#: That holds for a large frame. Chance adds up to this, over the root of the number of blocks.
CHANCE = 20.0
#: The two greens of a colour sensor differ by less than this share of the pattern's amplitude.
GREEN_IMBALANCE = 0.3
#: A pattern below this share of what the blocks' means differ by is a grey sensor's own.
FAINTEST = 0.03
#: Demosaicing reaches this many pixels across.
REACH = 5
#: The true pattern predicts the interpolated values better than any other: by this share of its
#: error, which is about what JPEG leaves, and by this many standard errors.
BETTER, SIGMAS = 0.02, 4.0


class Seen(NamedTuple):
    """Which of red and blue is which never shows, so red is put in the first row."""

    mosaic: str
    #: False where red all but equals blue, so that either pair may be the greens.
    knows_green: bool


def seen_mosaic(frames: Iterable[Any]) -> Seen | None:
    """The pattern of `(y, x)` frames, or None if they show none.

    A mosaic moves the colours to the three Nyquist frequencies: `(R + B - 2 G) / 4` to the corner
    of the spectrum, and `(R - B) / 4` to both its edges, with signs that agree if red and blue lie
    on the main diagonal. Odd rows or columns alone, as of a grey sensor, fill only one edge.
    """
    blocks = np.concatenate([_blocks(frame, RAW_BLOCKS) for frame in frames])
    if len(blocks) < FEWEST_BLOCKS:
        return None
    steps = np.arange(BLOCK) / BLOCK
    taper = np.sin(np.pi * (steps + 0.5 / BLOCK)) ** 2 * (2 / BLOCK)
    waves = taper * np.exp(2j * np.pi * np.outer([0, BLOCK // 2, BESIDE], steps))
    spectra = waves @ (blocks - np.median(blocks[:, 0, 0])) @ waves.T
    down, across, corner = (spectra[:, i, j].real for i, j in ((1, 0), (0, 1), (1, 1)))
    chance = np.mean(abs(spectra) ** 2, axis=0) * (PEAK + CHANCE / np.sqrt(len(blocks)))
    edges, corners = np.mean(down * across), np.mean(corner**2)
    has_edges, power = abs(edges) > np.sqrt(chance[2, 0] * chance[0, 2]), abs(edges) + corners
    imbalance = np.mean((down - np.sign(edges) * across) ** 2) - chance[2, 0] - chance[0, 2]
    if (
        not (has_edges or corners > chance[2, 2])
        or power <= FAINTEST**2 * spectra[:, 0, 0].var()
        or imbalance > GREEN_IMBALANCE**2 * power
    ):
        return None
    return Seen("RGGB" if edges > 0 else "GRBG", bool(has_edges))


def demosaiced_from(frames: Iterable[Any]) -> str | None:
    """The pattern that `(y, x, colour)` frames were interpolated from, or None.

    Two of each pixel's three values then follow from the measured values around it. In frames
    that measured all colours, no pattern predicts the rest better than another.
    """
    blocks = np.concatenate([_blocks(frame, RGB_BLOCKS) for frame in frames])
    if len(blocks) < FEWEST_BLOCKS:
        return None
    blocks -= blocks.mean((1, 2), keepdims=True)
    misses = np.array([_interpolation_error(blocks, mosaic) for mosaic in MOSAICS])
    best, second = np.argsort(misses.mean(1))[:2]
    gains = misses[second] - misses[best]
    error = gains.std() / np.sqrt(len(gains) - 1) + np.finfo(np.float32).eps * blocks.std()
    is_clear = gains.mean() > max(BETTER * misses[best].mean(), SIGMAS * error)
    return MOSAICS[best] if is_clear else None


def _interpolation_error(blocks: np.ndarray, mosaic: str) -> np.ndarray:
    """Each block's mean error of the best linear interpolation from the values under `mosaic`."""
    colours = np.tile(np.reshape(colour_numbers(mosaic), (2, 2)), (BLOCK // 2, BLOCK // 2))
    raw = np.choose(colours, np.moveaxis(blocks, -1, 0))
    windows, half = sliding_window_view(raw, (REACH, REACH), (1, 2)), REACH // 2
    middles, errors = blocks[:, half:-half, half:-half], []
    for y, x in PHASES:
        around = windows[:, y::2, x::2].reshape(-1, REACH**2)
        values = middles[:, y::2, x::2].reshape(-1, 3)
        errors.append(abs(values - around @ np.linalg.lstsq(around, values)[0]))
    return np.reshape(errors, (len(PHASES), len(blocks), -1)).mean((0, 2))


def _blocks(frame: Any, most: int) -> np.ndarray:
    """`(block, y, x, ...)`: blocks that start at even pixels, and hold only numbers."""
    rows, columns = (n // BLOCK for n in frame.shape[:2])
    step = int(np.sqrt(rows * columns / most)) + 1
    whole = np.asanyarray(frame[: rows * BLOCK, : columns * BLOCK])
    tiled = whole.reshape(rows, BLOCK, columns, BLOCK, *frame.shape[2:]).swapaxes(1, 2)
    blocks = np.ma.filled(tiled[::step, ::step].astype(float), np.nan).reshape(-1, *tiled.shape[2:])
    return blocks[(abs(blocks) < np.finfo(np.float32).max).all(tuple(range(1, blocks.ndim)))]
