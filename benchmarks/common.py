"""Scenes, bursts and timing for the benchmarks. The camera is the tests' own simulator."""

import sys
import time
from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage import color, data

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from colour_bursts import filters
from dithers import FOUR_POINT, READ_NOISE, exposed, with_cosmic_rays
from simulated import MARGIN, simulate

import napari_srhyper as sr


def star_field(size=512, seed=7):
    rng, count = np.random.default_rng(seed), size * size // 900
    sky = np.zeros((size, size))
    sky[tuple(rng.integers(0, size, (2, count)))] = 200 * np.minimum(1 + rng.pareto(1.3, count), 80)
    return ndimage.gaussian_filter(sky, 1.7) + 10


def filaments(size=512, seed=7):
    rng, image = np.random.default_rng(seed), np.zeros((size, size))
    for _ in range(size // 12):
        heading = (
            rng.uniform(0, 7) + ndimage.gaussian_filter(rng.normal(0, 0.06, 1200), 30).cumsum()
        )
        path = rng.uniform(0, size, (2, 1)) + np.cumsum([np.sin(heading), np.cos(heading)], 1) / 3
        np.add.at(image, tuple(path.astype(int) % size), rng.uniform(30, 100))
    return ndimage.gaussian_filter(image, 1.5) + 10


def scenes():
    """The prior's constants were set on other images, simulated stars and filaments among them."""
    found = {
        "coffee": color.rgb2gray(data.coffee()) * 255,
        "coins": data.coins(),
        "gravel": data.gravel(),
        "moon": data.moon(),
        "page": data.page(),
        "retina": color.rgb2gray(data.retina())[400:, 300:] * 255,
        "filaments": filaments(),
        "stars": star_field(),
    }
    return {name: scene[:512, :512].astype(float) for name, scene in found.items()}


def large_burst(factor, count, shape, **options):
    """A photograph, mirrored to any size, under a texture that does not repeat."""
    size = [(n + 2 * MARGIN) * 2 * factor for n in shape]
    scene = np.pad(data.coins().astype(float), [(0, n) for n in size], "symmetric")
    texture = np.random.default_rng(0).normal(0, 25, [n // 16 + 2 for n in size])
    scene = sum(part[: size[0], : size[1]] for part in (scene, ndimage.zoom(texture, 16, order=1)))
    burst = simulate(scene.astype("f4"), factor, count, **{"fwhm": 0.7} | options)
    burst.frames = burst.frames.astype("f4")
    return burst


def bent_dither(size):
    """Four frames of stars and cosmic rays, bent by 1% at the corners; and where their pixels lie.

    The positions are given as a `Motion`, and as `(frame, 2, y, x)` displacements. Last comes
    the read noise.
    """
    rng, cells = np.random.default_rng(0), np.indices((size, size))
    from_centre = cells / (size / 2) - 1
    bend = size / 400 * from_centre * np.square(from_centre).sum(0)
    moves = (bend + FOUR_POINT[..., None, None]).astype("f4")
    sky, count = np.zeros((2 * size, 2 * size), "f4"), size * size // 2000
    sky[tuple(rng.integers(0, 2 * size, (2, count)))] = 4 * 10 ** rng.uniform(2, 5, count)
    sky = ndimage.gaussian_filter(sky, 1.2)
    light = np.array([ndimage.map_coordinates(sky, 2 * (cells + move)).clip(0) for move in moves])
    frames = with_cosmic_rays(exposed(light, rng), 0.01, rng).astype("f4")
    points, some = (a[..., ::64, ::64].reshape(*a.shape[:-2], -1) for a in (cells, cells + moves))
    motion = sr.Motion.from_points(points.T, some.swapaxes(1, 2), (size, size))
    return frames, motion, moves, READ_NOISE


def raw_frames(count, shape):
    """A greenish `large_burst` under an RGGB mosaic."""
    tints = np.take([0.6, 1, 0.4], filters("RGGB", shape))
    return (10_000 + 50 * tints * large_burst(2, count, shape).frames).astype("u2")


def rippled(frames):
    """Each frame under its own smooth displacements of half a pixel."""
    rng, cells = np.random.default_rng(0), np.indices(frames.shape[1:])
    fields = ndimage.gaussian_filter(rng.normal(size=(len(frames), *cells.shape)), (0, 0, 12, 12))
    fields *= 0.5 / fields.std()
    pairs = zip(frames, fields, strict=True)
    return np.array(
        [ndimage.map_coordinates(f, cells + d, order=5, mode="mirror") for f, d in pairs]
    )


def seconds(work):
    """The best of three runs, or of two long ones."""
    times = []
    while len(times) < (2 if times and min(times) > 3 else 3):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def row(*cells):
    """One line of a Markdown table."""
    print(
        "|",
        " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))
