"""False sources, completeness and linearity on a four-point dither with cosmic rays."""

import time

import numpy as np
import peers
from common import header, row
from dithers import (
    FOUR_POINT,
    READ_NOISE,
    SKY,
    exposed,
    fluxes_in,
    spaced_stars,
    star_frames,
    with_cosmic_rays,
)
from scipy import ndimage, spatial

import napari_srhyper as sr

SIZE, STEP, FWHM, HITS, FIELDS = 320, 16, 1.0, 0.01, 4
FAINT, BRIGHT = (90, 130, 180), (500, 5_000, 50_000, 500_000)
#: Sources are detected at this many standard deviations of drizzle's sky, and false ones counted
#: from this many input pixels off a star.
SIGMAS, APART = 5, 5


METHODS = {
    "Drizzle": lambda frames: peers.astrodrizzle(frames, FOUR_POINT, READ_NOISE),
    "Linear": lambda frames: sr.reconstruct(frames, method="linear").image,
    "Adaptive": lambda frames: sr.reconstruct(frames).image,
}


def measured(seed):
    """For each method: false sources, and for each star its flux, its detection and two sums."""
    rng = np.random.default_rng(seed)
    places, fluxes = spaced_stars(SIZE, STEP, FAINT + BRIGHT, rng)
    light = star_frames(places, fluxes, FOUR_POINT, SIZE, FWHM)
    frames = with_cosmic_rays(exposed(light, rng), HITS, rng).astype("f4")
    pixels = np.indices((2 * SIZE,) * 2).reshape(2, -1).T / 2 - 0.25
    is_sky = spatial.KDTree(places).query(pixels)[0] > APART
    is_sky &= ((pixels > 10) & (pixels < SIZE - 10)).all(1)
    is_sky, limit = is_sky.reshape(2 * SIZE, -1), None
    for name, method in METHODS.items():
        start = time.process_time()
        image = method(frames).astype(float) - SKY
        seconds = time.process_time() - start
        smooth = ndimage.gaussian_filter(image, 1.2)
        limit = limit or SIGMAS * 1.4826 * np.median(abs(smooth[is_sky]))
        extremes = (abs(smooth) == ndimage.maximum_filter(abs(smooth), 5)) & (abs(smooth) > limit)
        noise = 1.4826 * np.median(abs(smooth[is_sky]))
        heights = ndimage.maximum_filter(smooth, 3)[tuple((2 * places + 1).astype(int).T)]
        sums = [fluxes_in(image, places, radius) / fluxes for radius in (1, 3)]
        stars = np.array([fluxes, heights > SIGMAS * noise, *sums])
        yield name, (np.sum(extremes & is_sky), seconds, stars)


if __name__ == "__main__":
    fields = [dict(measured(seed)) for seed in range(FIELDS)]
    stars = {name: np.hstack([field[name][2] for field in fields]) for name in METHODS}
    header("Method", "False sources and pits", *(f"Found of {f} e" for f in FAINT), "CPU seconds")
    for name, (fluxes, found, *_) in stars.items():
        false, seconds = ([field[name][n] for field in fields] for n in (0, 1))
        row(name, sum(false), *(f"{found[fluxes == f].mean():.0%}" for f in FAINT), min(seconds))
    header("Method", "Radius", *(f"{flux:,} e" for flux in BRIGHT))
    for number, radius in enumerate((1, 3), 2):
        for name, table in stars.items():
            row(name, radius, *(f"{np.median(table[number][table[0] == f]):.3f}" for f in BRIGHT))
