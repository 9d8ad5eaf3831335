"""The papers' algorithm to the letter: periodic frames, EM, their start and stopping rule.

Equation numbers are those of the paper without blur.
"""

from dataclasses import dataclass

import numpy as np

from napari_srhyper.cancel import checkpoint
from napari_srhyper.infer.hyperparameters import Constraints, Evidence, em_update
from napari_srhyper.model.blocks import Blocks

STOP_BELOW = 1e-6
MAX_ITERATIONS = 200


@dataclass(frozen=True)
class Published:
    image: np.ndarray
    alpha: float
    variances: np.ndarray
    #: Each iteration's alpha and median noise variance.
    history: list[tuple[float, float]]


def run_em(
    frames: np.ndarray, g_sum: np.ndarray, blocks: Blocks, given: Constraints, alpha_scale: float
) -> Published:
    """Section 4's steps 1 to 3, from `f⁰ = g`."""
    grid, observed = blocks.grid, blocks.observe(frames)
    roughness = grid.laplacian**2
    pixels = np.full(len(frames), frames[0].size)

    def evidence(spectrum: np.ndarray, dof: np.ndarray) -> Evidence:
        misfits = blocks.energies(observed - blocks.forward(spectrum))
        return Evidence(grid.dot(spectrum, roughness * spectrum), dof.sum(), misfits, dof, pixels)

    def solve(alpha: float, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        posterior = blocks.posterior(alpha * roughness, 1 / variances)  # Eq. 15
        spectrum = posterior.solve(blocks.adjoint(observed / variances[:, None]))  # Eq. 14
        return spectrum, blocks.frame_traces(posterior) / variances

    start = evidence(grid.spectrum(g_sum), np.zeros(len(frames)))
    alpha, variances = given.apply(g_sum.size, start.roughness, start.misfits, pixels)
    spectrum, dof = solve(alpha, variances)
    history = []
    for _ in range(MAX_ITERATIONS):
        checkpoint()
        alpha, variances = em_update(evidence(spectrum, dof), alpha, variances, g_sum.size, given)
        history.append((alpha, float(np.median(variances))))
        before, (spectrum, dof) = spectrum, solve(alpha, variances)
        if grid.dot(spectrum - before, spectrum - before) <= STOP_BELOW * grid.dot(before, before):
            break
    if alpha_scale != 1:
        spectrum, _ = solve(alpha * alpha_scale, variances)
    return Published(grid.image(spectrum), alpha, variances, history)


def snr_improvement(truth: np.ndarray, g_sum: np.ndarray, image: np.ndarray) -> float:
    """The papers' measure, `10 log10(|f - g|² / |f - image|²)`, in dB.

    g lies `(L - 1) / 2` output pixels off the truth, which accounts for about half of the figure.
    Use it to compare with the papers, and for nothing else.
    """
    truth = np.asarray(truth, float)
    return float(10 * np.log10(np.sum((truth - g_sum) ** 2) / np.sum((truth - image) ** 2)))
