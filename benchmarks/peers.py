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
