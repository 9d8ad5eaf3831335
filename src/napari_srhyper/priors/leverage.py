"""How many degrees of freedom each frame gives the image, at any strength of a stationary prior.

At one frame frequency, let A be the `(frame, alias)` matrix `sqrt(beta) W / sqrt(P)`, for the
prior's power P. With its singular values s and left vectors U, frame k's leverage at strength
alpha is `sum_i |U_ki|² s_i² / (s_i² + alpha)`. Its mean over frequencies is the papers'
`beta_k tr(Q⁻¹ W_k^T W_k)` (Eq. 17) per pixel.
"""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np

from napari_srhyper.model.parameters import Parameters

#: A prior's power, at cycles per output pixel along y and x.
Response = Callable[[np.ndarray, np.ndarray], np.ndarray]
#: The quadrature's cells, in cycles per input pixel. A strong prior leaves only the lowest.
EDGES = np.array([0, 0.02, 0.07, 0.15, 0.25, 0.37, 0.5])
#: The table's steps: natural logarithms of the strength, over the summed precision of the frames.
LOG_STEP = 0.25
LOG_STRENGTHS = np.arange(-25, 30 + LOG_STEP, LOG_STEP)
#: A table serves frames whose shifts, in input pixels, and log weights differ by less than this.
SAME_SHIFTS, SAME_WEIGHTS = 0.003, 0.02


def table_for(parameters: Parameters, response: Response) -> StrengthTable:
    """The last one that was made if it still serves, as it does in a fit's later rounds."""
    last = parameters.tables.get((response, len(parameters)))
    if last is None or not last.serves(parameters):
        last = parameters.tables[response, len(parameters)] = StrengthTable(parameters, response)
    table = copy(last)
    table._first = float(LOG_STRENGTHS[0] + np.log(parameters.betas.sum()))
    return table


class StrengthTable:
    """Degrees of freedom as a function of the prior's strength."""

    def __init__(self, parameters: Parameters, response: Response) -> None:
        factor, optics, betas = parameters.factor, parameters.optics, parameters.betas
        self._optics, self._shifts, self._betas = optics, parameters.motion.shifts.copy(), betas
        nodes, widths = (EDGES[1:] + EDGES[:-1]) / 2, np.diff(EDGES)
        fy, fx = (
            (base[:, None] + np.arange(factor) + factor / 2) % factor - factor / 2
            for base in (np.r_[-nodes, nodes], nodes)
        )
        bank = np.array([optics.transfer(k, fy.ravel(), fx.ravel()) for k in optics.basis[0]])
        bank = bank / np.sqrt(response(fy.reshape(-1, 1) / factor, fx.ravel() / factor)) / factor
        down, across = (
            np.exp(2j * np.pi * shifts[:, None] * f.ravel())
            for shifts, f in zip(parameters.motion.shifts.T, (fy, fx), strict=True)
        )
        mixtures = optics.mixtures * np.sqrt(betas / betas.sum())[:, None]
        rows = np.tensordot(mixtures, bank, 1) * down[:, :, None] * across[:, None]
        blocks = rows.reshape(len(betas), *fy.shape, *fx.shape).transpose(1, 3, 0, 2, 4)
        left, values, _ = np.linalg.svd(blocks.reshape(-1, len(betas), factor**2), False)
        areas = 2 * np.outer(np.r_[widths, widths], widths).reshape(-1, 1, 1)
        shares = (areas * abs(left) ** 2).transpose(0, 2, 1).reshape(-1, len(betas))
        passed = values.ravel() ** 2 / (values.ravel() ** 2 + np.exp(LOG_STRENGTHS[:, None]))
        self._leverage = (passed @ shares).astype(np.float32)
        self._dof = self._leverage.sum(1) / factor**2 + np.float32(1e-5)
        self._values, self._areas = values.ravel() ** 2, shares.sum(1)
        self._first = float(LOG_STRENGTHS[0] + np.log(betas.sum()))

    def serves(self, parameters: Parameters) -> bool:
        return bool(
            parameters.optics is self._optics
            and abs(parameters.motion.shifts - self._shifts).max() < SAME_SHIFTS
            and np.ptp(np.log(parameters.betas / self._betas)) < SAME_WEIGHTS
        )

    def _rows(self, strengths: np.ndarray) -> np.ndarray:
        places = np.log(strengths)
        places -= self._first - LOG_STEP / 2
        places *= 1 / LOG_STEP
        return np.clip(places, 0, len(LOG_STRENGTHS) - 1, out=places).astype(np.intp)

    def leverage(self, strengths: np.ndarray) -> np.ndarray:
        """`(frame, y, x)`, at `(y, x)` strengths."""
        return self._leverage.T[:, self._rows(strengths)]

    def leverage_at(self, strength: float) -> np.ndarray:
        """`(frame,)`, interpolated between the table's steps."""
        place = np.interp(np.log(strength), self._logs(), np.arange(len(LOG_STRENGTHS)))
        low = min(int(place), len(LOG_STRENGTHS) - 2)
        return np.array([low + 1 - place, place - low]) @ self._leverage[low : low + 2]

    def log_determinant(self, strength: float) -> float:
        """`log det(Q / prior)` per input pixel: the price of the image in the evidence."""
        relative = np.exp(np.log(strength) - self._first + LOG_STRENGTHS[0])
        return float(np.log1p(self._values / relative) @ self._areas)

    def dof(self, strengths: np.ndarray) -> np.ndarray:
        """The image's degrees of freedom per output pixel."""
        return self._dof.take(self._rows(strengths))

    def strength_for(self, dof: Any) -> Any:
        """The inverse of `dof`."""
        return np.exp(np.interp(-dof, -self._dof, self._logs())).astype(np.float32)

    def _logs(self) -> np.ndarray:
        return LOG_STRENGTHS - LOG_STRENGTHS[0] + self._first
