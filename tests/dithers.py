"""Dithered exposures of stars with a known truth, in electrons, made without the package."""

from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.wcs import Sip
from scipy import ndimage
from scipy.special import ndtr
from star_fields import sky_wcs

FOUR_POINT = np.array([(0, 0), (1.03, 4.48), (3.52, 2.04), (2.47, -1.53)])
SKY, READ_NOISE = 300.0, 15.0


def spaced_stars(size, step, levels, rng):
    """`(n, 2)` places about `step` apart, and for each one of the `levels` as its flux."""
    line = np.arange(step, size - step / 2, step)
    places = np.reshape(np.meshgrid(line, line), (2, -1)).T + rng.uniform(
        -1.5, 1.5, (len(line) ** 2, 2)
    )
    return places, rng.permutation(np.resize(levels, len(places))).astype(float)


def star_frames(places, fluxes, shifts, size, fwhm):
    """Gaussian stars, integrated over the pixels, without sky or noise."""
    edges, frames = np.arange(size + 1) - 0.5, []
    for shift in shifts:
        y, x = (np.diff(ndtr((edges + shift[a] - places[:, [a]]) * 2.3548 / fwhm)) for a in (0, 1))
        frames.append((y.T * fluxes) @ x)
    return np.array(frames)


def exposed(light, rng, sky=SKY):
    return rng.poisson(light + sky) + rng.normal(0, READ_NOISE, light.shape)


def with_cosmic_rays(frames, share, rng):
    """Tracks of one to five pixels, of 100 to 5,000 electrons each, on `share` of the pixels."""
    frames, size = frames.copy(), frames.shape[-1]
    for frame in frames:
        for _ in range(int(share * frame.size / 3)):
            angle, steps = rng.uniform(0, 2 * np.pi), np.arange(rng.integers(1, 6))
            track = rng.uniform(0, size, (2, 1)) + np.outer([np.sin(angle), np.cos(angle)], steps)
            charges = 10 ** rng.uniform(2.3, 3.7) * rng.uniform(0.5, 1, len(steps))
            np.add.at(frame, tuple(track.astype(int) % size), charges)
    return frames


def aperture(shape, place, radius):
    """The weights of a circle on an image at factor 2. Lengths are in input pixels."""
    y, x = ((np.arange(n) + 0.5) / 2 - 0.5 - at for n, at in zip(shape, place, strict=True))
    return (2 * (radius - np.hypot(y[:, None], x)) + 0.5).clip(0, 1)


def fluxes_in(image, places, radius):
    return np.array([np.vdot(aperture(image.shape, p, radius), image) / 4 for p in places])


def stamps_of(picture, sampling, places, fluxes, shifts, size):
    """Frames of stars whose effective PSF is the `picture`, with `sampling` samples to a pixel."""
    spline = ndimage.spline_filter(picture / picture.sum() * sampling**2)
    reach = len(picture) // (2 * sampling)
    frames, steps = np.zeros((len(shifts), size, size)), np.mgrid[-reach:reach, -reach:reach]
    for frame, shift in zip(frames, shifts, strict=True):
        for place, flux in zip(places - shift, fluxes, strict=True):
            pixels = steps + place.round().astype(int)[:, None, None]
            at = (pixels - place[:, None, None]) * sampling + len(picture) // 2
            inside = ((pixels >= 0) & (pixels < size)).all(0)
            values = ndimage.map_coordinates(spline, at, prefilter=False).clip(0)
            frame[tuple(pixels[:, inside])] += flux * values[inside]
    return frames


def distorted_dither(folder, size=224, fwhm=1.2, seed=0):
    """Four FITS files with 2% distortion and 1% cosmic rays, of stars over eight magnitudes.

    Each WCS but the first is off by up to 0.3 pixels. Returns the stars' coordinates and fluxes.
    """
    rng, shape = np.random.default_rng(seed), (size, size)
    places, fluxes = spaced_stars(size - 8, 18, 1e6 * 10 ** (-0.4 * np.arange(9)), rng)
    stars = sky_wcs(shape).pixel_to_world(*(places + 4).T[::-1])
    a, b = np.zeros((2, 3, 3))
    a[2, 0], a[1, 1], b[0, 2] = np.array([0.02, 0.01, -0.015]) / size

    def camera(dither):
        wcs = sky_wcs(shape, 25, dither)
        wcs.wcs.ctype = "RA---TAN-SIP", "DEC--TAN-SIP"
        wcs.sip = Sip(a, b, None, None, [(size + 1) / 2] * 2)
        return wcs

    Path(folder).mkdir()
    for k, dither in enumerate(FOUR_POINT):
        seen = np.transpose(camera(dither).world_to_pixel(stars)[::-1])
        y, x = np.indices(shape) - (size - 1) / 2
        areas = (1 + 2 * a[2, 0] * x + a[1, 1] * y) * (1 + 2 * b[0, 2] * y)
        light = exposed(star_frames(seen, fluxes, [(0, 0)], size, fwhm), rng, SKY * areas)
        counts = with_cosmic_rays(light, 0.01, rng)[0]
        header = camera(dither + rng.uniform(-0.3, 0.3, 2) * bool(k)).to_header(relax=True)
        header.update(BUNIT="electron", EXPTIME=100.0)
        # A flat field evens out the pixels' areas.
        images = {"SCI": counts / areas, "ERR": np.sqrt(counts + READ_NOISE**2) / areas}
        hdus = [fits.ImageHDU(image.astype("f4"), header, name) for name, image in images.items()]
        fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(Path(folder) / f"{k}.fits")
    return stars, fluxes
