"""Gather the tiles and the parameters into a result, in the user's units."""

from collections.abc import Callable
from typing import Any

import numpy as np

from napari_srhyper.data.filters import repeated
from napari_srhyper.data.raw import RawFrames
from napari_srhyper.measure.resolution import Resolution
from napari_srhyper.model.flow import REPORT_STEP
from napari_srhyper.model.motion import DISTINCT_PHASES
from napari_srhyper.notes import Routine, warnings_among
from napari_srhyper.pipeline import notes
from napari_srhyper.pipeline.calibrate import Calibration
from napari_srhyper.pipeline.frame_report import per_frame_columns
from napari_srhyper.pipeline.inputs import Inputs, require_memory, result_bytes
from napari_srhyper.pipeline.linear_report import linear_parts
from napari_srhyper.pipeline.result import Result
from napari_srhyper.pipeline.tile import TileResult
from napari_srhyper.pipeline.tiling import Tile, scaled

Allocate = Callable[[tuple[int, ...], Any], Any]


def require_room(inputs: Inputs, shape: tuple[int, int]) -> None:
    """Refuse an output of `shape` input pixels that memory cannot hold."""
    settings, data = inputs.settings, inputs.frames.data
    colours = 4 if isinstance(inputs.frames, RawFrames) else 1  # three, and their luminance
    needed = result_bytes(settings, shape, data.shape, data.dtype, colours)
    require_memory(needed, [n * settings.factor for n in shape])


class Assembly:
    def __init__(
        self, inputs: Inputs, found: Calibration, shape: tuple[int, int], allocate: Allocate
    ) -> None:
        self.inputs, self.found, settings = inputs, found, inputs.settings
        fine = (shape[0] * settings.factor, shape[1] * settings.factor)
        shapes: dict[str, tuple[int, ...]] = {
            "image": fine,
            "g_sum": fine,
            "aligned_mean": fine,
            "reference_frame": shape,
        }
        if settings.has_uncertainty:
            shapes["uncertainty"] = fine
        if settings.draws:
            shapes["draws"] = (settings.draws, *fine)
        self.arrays = {name: allocate(size, inputs.dtype) for name, size in shapes.items()}
        self.arrays["coverage"] = allocate(fine, np.uint16)
        if settings.residuals:
            self.arrays["residuals"] = np.full(inputs.frames.data.shape, np.nan, inputs.dtype)
        if found.parameters.has_flow:
            size = (len(inputs.frames), 2, *(-(-n // REPORT_STEP) for n in shape))
            self.arrays["local_motion"] = np.zeros(size, np.float32)
        self.rejected: list[np.ndarray] = []
        self.saturated, self.has_pattern, self.light = False, False, np.zeros(2)
        self.unseen, self.outside, self.cells = 0, 0, shape[0] * shape[1]

    def add(self, tile: Tile, part: TileResult) -> None:
        frames, factor = self.found.frames, self.inputs.settings.factor

        gain, offset = self.found.levels

        def in_units(values: np.ndarray, is_level: bool = True) -> np.ndarray:
            values = np.multiply(values, gain * frames.scale, dtype=self.inputs.dtype)
            values += is_level * (frames.centre + offset * frames.scale)
            return values

        target = scaled(tile.target, factor)
        for name, image in part.images.items():
            self.arrays[name][(..., *target)] = in_units(image, name != "uncertainty")
        self.arrays["reference_frame"][tile.target] = in_units(part.reference_frame)
        self.arrays["coverage"][target] = repeated(part.coverage, factor)
        self.unseen += part.coverage.size - int(np.count_nonzero(part.coverage))
        if self.inputs.settings.extent != "reference":  # a chosen area may well have empty corners
            self.outside += part.outside
        self.saturated |= part.saturated
        self.has_pattern |= part.has_pattern
        self.light += part.light
        self.rejected.append(part.rejected)
        if part.flow is not None:
            box = (
                slice(-(-s.start // REPORT_STEP), -(-s.stop // REPORT_STEP)) for s in tile.target
            )
            self.arrays["local_motion"][self.found.parameters.indices, :, *box] = part.flow
        if part.residuals is not None:
            pixels, values = part.residuals
            self.arrays["residuals"][tuple(pixels.T)] = in_units(values, False) / gain

    def result(self, origin: tuple[int, int], resolution: Resolution | None) -> Result:
        found, frames, parameters = self.found, self.found.frames, self.found.parameters
        coverage = parameters.phase_coverage
        defects = np.column_stack(
            [
                parameters.indices.repeat(len(frames.defects)),
                np.tile(frames.defects, (len(parameters), 1)),
            ]
        )
        rejected = np.concatenate([*self.rejected, defects])
        rejected = rejected[np.lexsort(rejected.T[::-1])]
        sampling = notes.sampling_notes(parameters, coverage, found.aliased)
        pictures: dict[str, Any] = {}
        on_psf: list[str] = []
        if self.inputs.settings.method == "linear":
            pictures, on_psf = linear_parts(found, self.inputs.settings.output_psf)
        return Result(
            settings=self.inputs.settings,
            origin=origin,
            reference=int(parameters.indices[found.reference]),
            alpha=parameters.alpha / (found.levels[0] * frames.scale) ** 2,
            rejected=rejected,
            psf=parameters.psfs[found.reference],
            phase_coverage=coverage,
            notes=(
                *found.notes,
                *([] if notes.NOT_ALIGNED in found.notes else sampling),
                *([notes.saturated(frames.saturation or 0)] if self.saturated else []),
                *self._coverage_notes(),
                *on_psf,
            ),
            history=found.history,
            varying_light=float(self.light[1] / (self.light.sum() + 1e-30)),
            resolution=resolution,
            pattern=found.pattern,
            finer_detail=found.aliased and coverage * parameters.factor**2 > DISTINCT_PHASES,
            **self.arrays,
            **pictures,
            **per_frame_columns(self.inputs, found, rejected),
        )

    def _coverage_notes(self) -> list[str]:
        said = notes.coverage_notes(self.unseen, self.cells)
        gaps = notes.coverage_notes(self.unseen - self.outside, self.cells)
        return said if warnings_among(gaps) else list(map(Routine, said))
