"""Rerun both papers' experiments: `python -m napari_srhyper.papers`.

Their 256 x 256 image is unnamed. scikit-image's gravel behaves much like it.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage
from skimage import data

from napari_srhyper.infer.published import snr_improvement
from napari_srhyper.model.psf import DiskPSF
from napari_srhyper.pipeline.run import reconstruct

FACTOR = 4
SNRS = (10, 20, 30)
#: By defocus radius, one value for each SNR, as printed.
TABLE_2 = {
    0: {
        "Bilinear, dB": (0.52, 0.24, 0.21),
        "Proposed, dB": (6.168, 7.924, 10.723),
        "Iterations": (4, 13, 13),
        "1 / alpha": (217.44, 192.22, 200.30),
    },
    5: {
        "Bilinear, dB": (0.06, -0.14, -0.17),
        "Proposed, dB": (2.860, 3.802, 5.376),
        "Iterations": (13, 22, 16),
        "1 / alpha": (208.67, 196.40, 175.42),
    },
}
#: The lowest and highest of the 16 printed variances. The paper with blur's Table 3 is not at hand.
TABLE_1 = {
    0: ((161.34, 163.54), (14.69, 14.89), (1.46, 1.47)),
    5: ((94.47, 95.45), (8.59, 8.66), (0.85, 0.86)),
}
TABLE_3 = {0: ((155.55, 166.35), (13.92, 15.71), (1.28, 1.54))}


@dataclass(frozen=True)
class Experiment:
    truth: np.ndarray
    #: 16 frames for factor 4 and `shifts="grid"`.
    frames: np.ndarray
    psf: DiskPSF | None
    #: The variance of the noise that each frame received.
    noise_variances: np.ndarray


def simulate(radius: float, snr: float, seed: int = 0) -> Experiment:
    """Eq. 6, with a defocus `radius` in output pixels and an `snr` in dB."""
    truth = data.gravel()[:256, :256].astype(float)
    psf = DiskPSF(radius / FACTOR) if radius else None
    frequencies = fft.fftfreq(len(truth)) * FACTOR
    optics = psf.otf(frequencies, frequencies) if psf else 1
    blurred = fft.ifft2(fft.fft2(truth) * optics).real
    phases = list(np.ndindex(FACTOR, FACTOR))
    boxed = np.mean([np.roll(blurred, (-y, -x), (0, 1)) for y, x in phases], axis=0)  # Eq. 4
    clean = np.stack([boxed[y::FACTOR, x::FACTOR] for y, x in phases])  # Eq. 5
    sigma = np.sqrt(clean.var() / (10 ** (snr / 10) - 1))
    noise = np.random.default_rng(seed).normal(0, sigma, clean.shape)
    return Experiment(truth, clean + noise, psf, noise.var((1, 2)))


def _best_bilinear(experiment: Experiment, g_sum: np.ndarray) -> float:
    """The best of the frames, each interpolated between its samples' places in g."""
    places = np.indices(g_sum.shape)
    images = (
        ndimage.map_coordinates(
            frame, (places - np.reshape(phase, (2, 1, 1))) / FACTOR, order=1, mode="grid-wrap"
        )
        for frame, phase in zip(experiment.frames, np.ndindex(FACTOR, FACTOR), strict=True)
    )
    return max(snr_improvement(experiment.truth, g_sum, image) for image in images)


def _print_variances(
    title: str, found: list[np.ndarray], printed: tuple[tuple[float, float], ...] | None
) -> None:
    print(f"\n{title}")
    for i, (snr, variances) in enumerate(zip(SNRS, found, strict=True)):
        beside = "printed: {:.2f} to {:.2f}".format(*printed[i]) if printed else ""
        for row in variances.reshape(FACTOR, FACTOR):
            print(f"  {snr} dB", *(f"{value:8.2f}" for value in row), f"  {beside}")
            beside = ""


def main() -> None:
    for radius, printed in TABLE_2.items():
        print(f"\n=== {f'Defocus of radius {radius}' if radius else 'No optical blur'} ===")
        experiments = [simulate(radius, snr) for snr in SNRS]
        results = [
            reconstruct(e.frames, FACTOR, psf=e.psf, shifts="grid", method="published")
            for e in experiments
        ]
        rows = [
            (
                _best_bilinear(e, r.g_sum),
                snr_improvement(e.truth, r.g_sum, r.image),
                r.iterations,
                1 / r.alpha,
            )
            for e, r in zip(experiments, results, strict=True)
        ]
        true_variances = [e.noise_variances for e in experiments]
        _print_variances("Table 1. Noise variances", true_variances, TABLE_1[radius])
        print("\nTable 2. Ours (printed)\n" + " " * 16, *(f"{snr:>16} dB" for snr in SNRS))
        for (name, theirs), ours in zip(printed.items(), zip(*rows, strict=True), strict=True):
            cells = (f"{a:.4g} ({b:g})" for a, b in zip(ours, theirs, strict=True))
            print(f"  {name:14}", *(f"{cell:>19}" for cell in cells))
        estimates = [r.noise_variance for r in results]
        _print_variances("Table 3. Estimated noise variances", estimates, TABLE_3.get(radius))


if __name__ == "__main__":
    main()
