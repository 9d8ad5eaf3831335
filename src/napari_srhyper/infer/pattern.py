"""The pattern that stays on the sensor, from the residuals of a whole reconstruction.

With the scene eliminated, the frames' precision for the pattern at frequency f is about

    I(f) = sum(beta) - |sum(beta e_k)|² / (sum(beta) + 1 / S(f))

for phase ramps e_k and the scene's power S. It vanishes where the frames barely move. A Newton
step `sum(w r) / I` gives the pattern with noise, which is then shrunk by its own variance: for
rows, for columns, and for each octave at each place.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import fft, ndimage

from napari_srhyper.data.filters import filled, high_pass, robust_sigma
from napari_srhyper.data.frames import Frames
from napari_srhyper.data.sensor import SensorPattern
from napari_srhyper.infer.pattern_evidence import EXPLAINED, SensorSums
from napari_srhyper.model.grid import Grid, grid_of, laplacian_response
from napari_srhyper.model.motion import lattice
from napari_srhyper.model.parameters import Parameters

#: Added to I, as a share of `sum(beta)`. It damps the steps where the frames say least.
DAMPING = 0.02
#: The Gaussians between which the octaves lie, in input pixels. Wider patterns pass for scene.
OCTAVES = (0.0, 0.6, 1.2, 2.4, 4.8, 9.6, 19.2)
WIDE = 2.0
#: An octave's variance is measured in a box of this many times its upper Gaussian.
WINDOW = 7
#: Chance seldom gives such a box more than this many times its control's power.
CHANCE = 3.0
#: The Gaussian within which residuals are compared with the noise, in input pixels.
TRUST_WINDOW = 3.0
#: A pattern's share of a correlation is known only roughly, and must not be understated.
CAUTION = 1.3
#: The Gaussians between which a pattern is compared with the scene.
LIKENESS_BAND = (1.5, 4.0)
#: The sensor's zero is sought this far below the darkest scene, in units of the frames' spread.
DEPTHS = np.geomspace(0.03, 30, 13)
#: The chi-square that gains must add to offsets.
GAIN_EVIDENCE = 40.0
#: A pixel that gets less of the light counts as little as one that gets this much.
LEAST_FLAT = 0.02
#: Below this share of the light, dividing by the flat would magnify its errors too much.
DIMMEST = 0.3


@dataclass(frozen=True, eq=False)
class Pattern:
    """`(y, x)` maps, in the levels of `Frames.read`."""

    #: What each pixel adds at the mean `brightness` that it saw.
    offsets: np.ndarray
    brightness: np.ndarray
    #: Each pixel's gain, less 1.
    gains: np.ndarray

    @classmethod
    def none(cls, shape: tuple[int, int]) -> Pattern:
        return cls(*np.zeros((3, *shape), np.float32))

    @property
    def white_variance(self) -> float:
        """Of the part that differs from pixel to pixel."""
        return robust_sigma(high_pass(self.offsets)) ** 2 / 1.25

    def in_units_of(self, frames: Frames) -> SensorPattern:
        at_zero = self.offsets - self.gains * self.brightness
        return SensorPattern.from_levels(at_zero, self.gains, frames.centre, frames.scale)

    @property
    def too_dim(self) -> np.ndarray:
        """The pixels that are better masked than corrected."""
        return 1 + self.gains < DIMMEST

    def refitted(self, sums: SensorSums, parameters: Parameters, with_gains: bool) -> Pattern:
        """`sums` are of the frames without this pattern."""
        pull, _, _, weight, first, second, moment, energy, seen, count, total = sums.table
        trust = _trust(pull**2 / (weight + 1e-30), energy, seen)
        pull, *chance = trust * sums.table[:3]
        usual = float(np.percentile(weight[::3, ::3], 90)) + 1e-30
        shares = _information(parameters, Grid(weight.shape, 1))
        newton, flat = (1 / (usual * (shares + DAMPING))).astype(np.float32), 1 + self.gains
        # A pixel that is an outlier in most frames has no weight left to say so.
        step = _filtered(pull, newton) + (2 * count > seen) * total / np.maximum(count, 1)
        controls = [flat * _filtered(a, newton * np.sqrt(shares)) for a in chance]
        brightness, gains = filled(first / (weight + 1e-30), weight > 0), self.gains
        fine, smooth = _shrunk(_unlike(self.offsets + flat * step, brightness), controls)
        if with_gains:
            spread = np.maximum(second - brightness * first, 0) / flat**2
            slope = (trust * moment - brightness * pull) / flat + spread * gains
            gains = _gains([fine, smooth], brightness, slope, spread)
        return Pattern(fine + smooth, brightness, gains)


def _trust(explained: np.ndarray, energy: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Low where the residuals are far above the noise, and a pattern would explain little of them.

    Such light moves or varies, and the step would amplify what it leaves by chance.
    """
    explained, excess = (
        ndimage.gaussian_filter(a, TRUST_WINDOW) for a in (explained, energy - CHANCE * count)
    )
    return np.minimum(explained / np.maximum(EXPLAINED * excess, 1e-30), 1) ** 3


def _unlike(pattern: np.ndarray, scene: np.ndarray) -> np.ndarray:
    """Less any copy of the scene, which with smaller shifts would fit the frames nearly as well."""
    ours, its = (
        np.subtract(*(ndimage.gaussian_filter(a, s) for s in LIKENESS_BAND))
        for a in (pattern, scene)
    )
    energy = ndimage.gaussian_filter(ours**2, TRUST_WINDOW)  # dust is in the scene too, at first
    weighted = its / (energy + np.median(energy) + 1e-30)
    return pattern - np.vdot(weighted, ours) / (np.vdot(weighted, its) + 1e-30) * (
        scene - scene.mean()
    )


def _filtered(image: np.ndarray, response: np.ndarray) -> np.ndarray:
    return fft.irfft2(fft.rfft2(image) * response, image.shape).astype(np.float32)


def separable_share(parameters: Parameters) -> float:
    """From 0 to 1: how much of a white pattern the motion alone tells from the scene."""
    return 1 - float(_coherence(parameters, grid_of((32, 32), 1)).mean())


def shared_power(parameters: Parameters, power: float, is_removed: bool, grid: Grid) -> np.ndarray:
    """What a white pattern leaves in an image from half of the frames, over that image's noise.

    `power` is its variance over that of the noise in the mean of all frames.
    """
    coherence = _coherence(parameters, grid)
    return power / (1 + is_removed * power * (1 - coherence)) * coherence * CAUTION / 2


def _coherence(parameters: Parameters, grid: Grid) -> np.ndarray:
    """`|sum(beta e_k) / sum(beta)|²`, where turned frames make it least."""
    motion, shares = parameters.motion, parameters.betas / parameters.betas.sum()
    points = lattice(motion.shape, 1 if motion.is_translation else 2)
    coherence = np.ones((len(grid.fy), len(grid.fx)), np.float32)
    for dy, dx in (motion.to_grid(points) - points).transpose(1, 2, 0):
        down, across = (np.exp(2j * np.pi * np.outer(*a)) for a in ((grid.fy, dy), (dx, grid.fx)))
        coherence = np.minimum(
            coherence, abs((down * shares).astype("c8") @ across.astype("c8")) ** 2
        )
    return coherence


def _information(parameters: Parameters, grid: Grid) -> np.ndarray:
    """`I / sum(beta)` on the half spectrum of the sensor's `grid`."""
    fy, fx, factor = grid.fy, grid.fx, parameters.factor
    bend = laplacian_response(fy[:, None] / factor, fx / factor)
    data = parameters.betas.sum() * abs(parameters.optics.transfer(0, fy, fx) / factor) ** 2
    followed = data / (data + parameters.alpha * bend**2)
    return np.maximum(1 - _coherence(parameters, grid) * followed, 0).astype(np.float32)


def _shrunk(noisy: np.ndarray, controls: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The Wiener estimate of a pattern: what single pixels and lines add, and the rest."""
    images, parts = np.array([noisy, *controls]), []
    for axis in (1, 2):
        lines = np.median(images, axis, keepdims=True)  # which dust does not move
        images -= lines
        parts.append(np.sum(_shrunk_octaves(lines), 0))
    finest, *coarser = _shrunk_octaves(images)
    return sum(parts, finest), np.sum(coarser, 0)


def _shrunk_octaves(images: np.ndarray) -> list[np.ndarray]:
    """Each octave of `images[0]`, times its Wiener gain. The others are its controls."""
    shape, spectra, shrunk = images.shape[1:], fft.dctn(images, axes=(1, 2)), []
    squares = np.add.outer(*((np.arange(n, dtype="f4") / (2 * n)) ** 2 for n in shape))
    for low, high in pairwise(OCTAVES):
        band = np.subtract(*(np.exp(-2 * (np.pi * s) ** 2 * squares) for s in (low, high)))
        octave, *controls = fft.idctn(spectra * band, axes=(1, 2))
        power, noise = octave**2, np.square(controls).sum(0)
        power, noise = (ndimage.uniform_filter(a, int(WINDOW * high) | 1) for a in (power, noise))
        usual_power, usual_noise = (np.median(a[::3, ::3]) for a in (power, noise))
        noise = np.maximum(noise, usual_noise)
        freedom = band.sum() ** 2 / (np.square(band).sum() + 1e-30)
        # The step amplifies a misfit most in the wide octaves, which must beat it everywhere.
        chance = 1 + 4 / np.sqrt(freedom + 1) if high < WIDE else CHANCE
        signal = usual_power - chance * usual_noise
        # Along a line, a box holds far fewer of the waves.
        local_chance = CHANCE**2 if high > WIDE and 1 in shape else CHANCE
        signal = np.maximum(max(signal, 0), power - local_chance * noise)
        shrunk.append(octave * signal / (signal + noise + 1e-30))
    return shrunk


def _gains(
    parts: list[np.ndarray], brightness: np.ndarray, slope: np.ndarray, spread: np.ndarray
) -> np.ndarray:
    """`sum_j c_j parts[j] / (brightness - zero)`, for the likeliest c and zero of the sensor.

    `slope / spread` is each pixel's own, noisy, gain: how its residuals follow its brightness.
    """
    darkest = np.percentile(brightness[::3, ::3], 1)
    best, gains = GAIN_EVIDENCE, np.zeros_like(brightness)
    for depth in DEPTHS.tolist():
        columns = np.array(parts) / (np.maximum(brightness - darkest, 0) + depth)
        flat = columns.reshape(len(parts), -1).astype(float)
        curvature, slopes = (flat * spread.ravel()) @ flat.T, flat @ slope.ravel()
        shares = np.linalg.solve(curvature + np.eye(len(parts)), slopes).clip(0, 1)
        if (gained := 2 * shares @ slopes - shares @ curvature @ shares) > best:
            best, gains = gained, np.tensordot(shares, columns, 1)
    return np.clip(gains, LEAST_FLAT - 1, 1).astype(np.float32)
