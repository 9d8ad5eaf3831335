"""Measure the optical PSF on the stars or beads in the frames.

One elliptical Moffat profile is fitted to all of them, integrated over the sensor's pixels, so the
result is the optics alone. The frames' many sub-pixel phases make that possible even when a star
is narrower than a pixel.
"""

import numpy as np
from scipy import ndimage, optimize, sparse

from napari_srhyper.cancel import checkpoint
from napari_srhyper.data.filters import median_of_frames, over_3x3, robust_sigma
from napari_srhyper.data.patch import Patch
from napari_srhyper.errors import InputError
from napari_srhyper.model.psf import PSF, GaussianPSF, MoffatPSF
from napari_srhyper.model.sampled_psf import SampledPSF

MOST_STARS = 20
WIDEST_FWHM = 8
#: A Moffat profile with a larger beta is a Gaussian.
LARGEST_BETA = 20
NO_STARS = (
    "No isolated, unsaturated stars or beads were found to measure the PSF on. "
    "Give the PSF from the optics or as an image, or use none."
)


def measure_psf(patch: Patch, fill_factor: float) -> tuple[PSF, str]:
    """The PSF, and a sentence on how it was found."""
    valid = patch.valid if patch.saturated is None else patch.valid & ~patch.saturated
    values, valid = patch.split(patch.values), patch.split(valid)
    places, width = _find_stars(values, valid)
    reach = int(np.ceil(1.5 * width + 1.5))
    stamps, stars = [], []
    for number, (w, y, x) in enumerate(places):
        box = (w, slice(None), slice(y - reach, y + reach + 1), slice(x - reach, x + reach + 1))
        if values[box].shape[1:] == (2 * reach + 1,) * 2:
            whole = valid[box].all((1, 2))
            stamps += list(values[box][whole])
            stars += [number] * whole.sum()
    if not stamps:
        raise InputError(NO_STARS)
    data, owners = np.array(stamps, float), np.array(stars)
    shape, misfits = _fit(data, width, fill_factor)
    good = misfits < 1.5 * np.median(misfits) + 0.005  # drops blends, galaxies and cosmic rays
    shape, misfits = _fit(data[good], width, fill_factor)
    if np.median(misfits) > 0.25:
        raise InputError(NO_STARS)
    widths = np.linalg.eigvalsh(_metric(shape)) ** -0.5
    fwhm, count = float(np.sqrt(widths.prod())), len(set(owners[good]))
    sentence = f"The PSF was measured on {count} stars or beads: FWHM {fwhm:.2f} input pixels."
    if widths.max() > 1.05 * widths.min():
        steps = np.arange(-48, 49) * fwhm / 8
        return SampledPSF(_profile(shape, steps[:, None], steps), fwhm / 8), sentence
    beta = float(1 / shape[3])
    return (MoffatPSF(fwhm, beta) if beta < 0.9 * LARGEST_BETA else GaussianPSF(fwhm)), sentence


def _find_stars(values: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, float]:
    """The `(region, y, x)` of the brightest narrow peaks, and their width in the frames."""
    image = median_of_frames(values, valid)
    peaks = median_of_frames(over_3x3(np.maximum, values), valid)
    noise = robust_sigma(np.diff(image)) / np.sqrt(2)
    heights = np.minimum(image, peaks) - ndimage.minimum_filter(image, (1, 9, 9))
    tops = (image == ndimage.maximum_filter(image, (1, 7, 7))) & (heights > 12 * noise)
    tops &= over_3x3(np.logical_and, valid).any(1)
    found = []
    for w, y, x in np.argwhere(tops)[np.argsort(-heights[tops])][: 10 * MOST_STARS]:
        top, left = max(y - 12, 0), max(x - 12, 0)
        around = image[w, top : y + 13, left : x + 13]
        around = around - np.median(around)
        peak = around[y - top, x - left]
        labels = ndimage.label(around > peak / 2)[0]
        width = 2 * np.sqrt(np.sum(labels == labels[y - top, x - left]) / np.pi)
        distance = np.hypot(
            *(np.indices(around.shape) - np.reshape([y - top, x - left], (2, 1, 1)))
        )
        ring = around[(distance > 1.5 * width + 0.5) & (distance < 1.5 * width + 3)]
        if (
            width <= WIDEST_FWHM
            and ring.size
            and abs(ring).max() < 0.1 * peak + 3 * noise < peak / 2
        ):
            found.append((w, y, x, width))
    if not found:
        raise InputError(NO_STARS)
    table = np.array(found)
    table = table[table[:, 3] < 1.3 * np.percentile(table[:, 3], 25) + 0.7][:MOST_STARS]
    return table[:, :3].astype(int), float(np.median(table[:, 3]))


def _metric(shape: np.ndarray) -> np.ndarray:
    """The matrix whose quadratic form is 1 at one FWHM from the centre."""
    root = np.array([[np.exp(-shape[0]), shape[2]], [0, np.exp(-shape[1])]])
    return root.T @ root


def _profile(shape: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """`shape` is (log width y, log width x, slant, 1 / beta)."""
    (yy, yx), (_, xx) = _metric(shape)
    squared = yy * y**2 + 2 * yx * y * x + xx * x**2
    return (1 + 4 * (2 ** shape[3] - 1) * squared) ** (-1 / shape[3])


def _fit(stamps: np.ndarray, width: float, fill_factor: float) -> tuple[np.ndarray, np.ndarray]:
    """The shared shape, and each stamp's misfit relative to its star."""
    count, size, _ = stamps.shape
    nodes, node_weights = np.polynomial.legendre.leggauss(5 if width < 2.5 else 2)
    samples = ((np.arange(size) - size // 2)[:, None] + nodes / 2 * np.sqrt(fill_factor)).ravel()
    data = stamps.reshape(count, -1) - stamps.mean((1, 2))[:, None]
    norms = np.linalg.norm(data, axis=1, keepdims=True) + 1e-12
    emphasis = np.minimum(norms / np.median(norms), 1)  # faint stars are noisier

    def misses(parameters: np.ndarray) -> np.ndarray:
        checkpoint()
        y, x = (samples - centre[:, None] for centre in parameters[4:].reshape(-1, 2).T)
        fine = _profile(parameters[:4], y[:, :, None], x[:, None])
        fine = fine.reshape(count, size, len(nodes), size, len(nodes))
        model = np.einsum("nyaxb,a,b->nyx", fine, node_weights, node_weights).reshape(count, -1)
        model -= model.mean(1, keepdims=True)  # each stamp has its own sky and flux
        fluxes = (model * data).sum(1, keepdims=True) / ((model**2).sum(1, keepdims=True) + 1e-30)
        return ((data - fluxes * model) / norms * emphasis).ravel()

    cores = np.clip(
        stamps - (stamps.max((1, 2)) / 4 + 0.75 * np.median(stamps, (1, 2)))[:, None, None],
        1e-12,
        None,
    )
    centres = np.array([ndimage.center_of_mass(core) for core in cores]) - size // 2
    start = np.r_[np.log([max(width - 0.5, 0.7)] * 2), 0, 0.2, centres.ravel()]
    low = np.r_[np.log([0.15] * 2), -3, 1 / LARGEST_BETA, np.full(2 * count, -size)]
    high = np.r_[np.log([2 * WIDEST_FWHM] * 2), 3, 1 / 1.5, np.full(2 * count, size)]
    own = sparse.kron(sparse.eye(count), np.ones((size**2, 2)))
    pattern = sparse.hstack([np.ones((data.size, 4)), own])
    fit = optimize.least_squares(
        misses, start, bounds=(low, high), jac_sparsity=pattern, ftol=1e-4, max_nfev=30
    )
    return fit.x[:4], np.linalg.norm(fit.fun.reshape(count, -1) / emphasis, axis=1)
