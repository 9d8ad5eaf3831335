"""What users run instead: OpenCV's registration, drizzle, and scikit-image's deconvolutions."""

import contextlib

import cv2
import numpy as np
from drizzle.resample import Drizzle
from scipy import fft, ndimage
from skimage import restoration
from skimage.registration import optical_flow_ilk, phase_cross_correlation

PAD = 32


def register(frames):
    """ECC, started from the correlation peak."""
    tapered = (frames - frames.mean()) * np.outer(*map(np.hanning, frames.shape[1:]))
    stop, shifts = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-7), []
    frames = frames.astype("f4", copy=False)
    for frame, softened in zip(frames, tapered, strict=True):
        dy, dx = phase_cross_correlation(
            tapered[0], softened, upsample_factor=100, normalization=None
        )[0]
        warp = np.float32([[1, 0, -dx], [0, 1, -dy]])
        with contextlib.suppress(cv2.error):
            warp = cv2.findTransformECC(
                frames[0], frame, warp, cv2.MOTION_TRANSLATION, stop, None, 3
            )[1]
        shifts.append(-warp[::-1, 2])
    return np.array(shifts, float)


def drizzle(frames, shifts, factor, pixfrac=0.7):
    shape = tuple(n * factor for n in frames.shape[1:])
    canvas = Drizzle(out_shape=shape, fillval=float(frames.mean()), disable_ctx=True)
    centres = (np.dstack(np.indices(frames.shape[1:])[::-1]) + 0.5) * factor - 0.5
    for frame, shift in zip(frames.astype("f4", copy=False), shifts, strict=True):
        places = centres + np.moveaxis(shift[::-1], 0, -1) * factor
        canvas.add_image(
            frame, exptime=1, pixmap=places, pixfrac=pixfrac, pixel_scale_ratio=1 / factor
        )
    return canvas.out_img


def astrodrizzle(frames, shifts, read_noise):
    """AstroDrizzle's steps with its default thresholds: median, blot, compare, grow, drizzle.

    `shifts` is `(frame, 2)`, or `(frame, 2, y, x)` with distortion. The factor is 2.
    """
    cells, frames = np.indices(frames.shape[1:], "f4"), frames.astype("f4", copy=False)
    shifts = shifts if shifts.ndim == 4 else shifts[..., None, None]

    def moved(image, shift, order):
        return ndimage.map_coordinates(image, cells + shift, order=order, mode="nearest")

    median = np.median([moved(a, -s, 1) for a, s in zip(frames, shifts, strict=True)], axis=0)
    canvas = Drizzle(
        out_shape=tuple(2 * n for n in median.shape), fillval=np.median(median), disable_ctx=True
    )
    for frame, shift in zip(frames, shifts, strict=True):
        blot = moved(median, shift, 3)
        slope = np.max([abs(blot - np.roll(blot, n, a)) for n in (1, -1) for a in (0, 1)], axis=0)
        miss, sigma = abs(frame - blot), np.sqrt(abs(blot) + read_noise**2)
        near = ndimage.binary_dilation(miss > 1.2 * slope + 3.5 * sigma, np.ones((3, 3)))
        hit = near & (miss > 0.7 * slope + 3 * sigma)
        options = {"pixfrac": 0.8, "pixel_scale_ratio": 0.5, "weight_map": (~hit).astype("f4")}
        places = np.dstack(2.0 * (cells + shift)[::-1] + 0.5).astype(float)
        canvas.add_image(frame, exptime=1, pixmap=places, **options)
    return canvas.out_img


def demosaic_and_drizzle(raw, factor):
    """OpenCV's edge-aware demosaicing, registration on green, and drizzle for each colour."""
    colours = np.array([cv2.cvtColor(frame, cv2.COLOR_BayerRGGB2RGB_EA) for frame in raw])
    shifts = register(colours[..., 1])
    return np.dstack([drizzle(colours[..., c], shifts, factor) for c in range(3)])


def flow_and_drizzle(frames, factor):
    """scikit-image's optical flow against the aligned mean."""
    pairs = zip(frames, register(frames), strict=True)
    mean = np.mean([ndimage.shift(frame, shift, mode="nearest") for frame, shift in pairs], axis=0)
    scale = np.float32(np.ptp(mean))
    fields = [
        optical_flow_ilk(frame / scale, mean / scale, radius=7, gaussian=True, num_warp=4)
        for frame in frames
    ]
    return drizzle(frames, fields, factor)


def deconvolve(method, image, burst, pixfrac, *arguments, **options):
    """With the true optics, sensor pixel and drizzle drop as the kernel."""
    f = fft.fftfreq(33) * burst.factor
    response = (
        np.exp(-2 * (np.pi * burst.fwhm / 2.3548 * f) ** 2) * np.sinc(f) * np.sinc(pixfrac * f)
    )
    kernel = fft.fftshift(fft.ifft2(np.outer(response, response)).real)
    if method is restoration.richardson_lucy:
        kernel = kernel.clip(0)
    restored = method(np.pad(image, PAD, "symmetric"), kernel, *arguments, clip=False, **options)
    return (restored[0] if isinstance(restored, tuple) else restored)[PAD:-PAD, PAD:-PAD]


def drizzle_and_wiener(burst, shifts, pixfrac=0.7):
    """The best pipeline that needs no tuning."""
    image = drizzle(burst.frames, shifts, burst.factor, pixfrac)
    peak = abs(image).max()
    return peak * deconvolve(restoration.unsupervised_wiener, image / peak, burst, pixfrac, rng=0)


def tuned(burst):
    """Drizzle's images, and their deconvolutions over a range of settings."""
    floor, drizzled, deconvolved = np.percentile(burst.frames, 0.1), [], []
    for pixfrac in (0.3, 0.5, 0.7, 1.0):
        drizzled.append(
            image := drizzle(burst.frames, burst.shifts, burst.factor, pixfrac).astype(float)
        )
        for balance in np.logspace(-5, 1, 13):
            deconvolved.append(deconvolve(restoration.wiener, image, burst, pixfrac, balance))
        light = (image - floor).clip(1e-6)
        for steps in (2, 5, 15, 45) if pixfrac >= 0.7 else ():
            deconvolved.append(
                floor + deconvolve(restoration.richardson_lucy, light, burst, pixfrac, steps)
            )
    return drizzled, deconvolved
