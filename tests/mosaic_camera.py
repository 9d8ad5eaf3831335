"""Dithered exposures of a camera with two distorted detectors, the second upside down."""

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS, Sip
from star_fields import SHIFTS, render, sky_wcs

SHAPE = (40, 48)
GAP = 4
FLUX = 5000.0
#: Places (y, x) on the undistorted grid of the first detector.
STARS = np.array(
    [
        *[(7.2, 8.6), (9.7, 24.1), (6.9, 39.3), (19.4, 14.8), (21.1, 35.5), (31.6, 7.3)],
        *[(30.3, 25.9), (32.8, 40.2), (51.5, 15.4), (53.1, 32.7), (62.6, 6.8), (64.2, 21.3)],
        *[(63.9, 40.6), (75.4, 12.2), (76.7, 29.8)],
    ]
)


def sky_of(places):
    return sky_wcs(SHAPE).all_pix2world(places[:, ::-1], 0)


def exposure_files(folder, unit="ELECTRONS"):
    """A flat field has made counts a surface brightness. A flux is what falls in each pixel."""
    rng, paths = np.random.default_rng(1), []
    for k, dither in enumerate(SHIFTS[:4]):
        hdus = fits.HDUList([fits.PrimaryHDU()])
        offsets = dither, -(dither + np.array([SHAPE[0] + GAP, 0]))
        for chip, (degrees, offset) in enumerate(zip((0, 180), offsets, strict=True), 1):
            wcs = sky_wcs(SHAPE, degrees, offset)
            terms = np.zeros((2, 3, 3))
            terms[0, 2, 0] = bend = 1e-3
            wcs.sip = Sip(*terms, None, None, wcs.wcs.crpix)
            wcs.wcs.ctype = "RA---TAN-SIP", "DEC--TAN-SIP"
            header = wcs.to_header(relax=True)
            places = WCS(header).all_world2pix(sky_of(STARS), 0)[:, ::-1]
            image = render(places, np.full(len(STARS), FLUX), SHAPE)
            if unit == "ELECTRONS":
                image /= 1 + 2 * bend * (np.arange(SHAPE[1]) + 1 - wcs.wcs.crpix[0])
            header.update(CCDCHIP=chip, BUNIT=unit, EXPTIME=10.0)
            image += rng.normal(0, 1, SHAPE)
            hdus.append(fits.ImageHDU(image.astype(np.float32), header, "SCI", ver=chip))
        paths.append(folder / f"exposure{k}.fits")
        hdus.writeto(paths[-1])
    return paths


def star_measures(image, wcs, radius=8):
    """Each star's centroid less its true place, in input pixels at factor 2, and its sum."""
    errors, sums = [], []
    steps = np.arange(-radius, radius + 1)
    for place in wcs.all_world2pix(sky_of(STARS), 0)[:, ::-1]:
        y, x = corner = place.round().astype(int)
        box = image[np.ix_(y + steps, x + steps)]
        centroid = corner + np.array([box.sum(1) @ steps, box.sum(0) @ steps]) / box.sum()
        errors.append((centroid - place) / 2)
        sums.append(box.sum())
    return np.array(errors), np.array(sums)
