"""What stays on the sensor, as a dark and a flat."""

from dataclasses import dataclass, replace

import numpy as np

from napari_srhyper.data.frames import Frames


@dataclass(frozen=True, eq=False)
class SensorPattern:
    """`(y, x)` maps, in the frames' units. `(frame - dark) / flat` is free of the pattern.

    The dark is NaN where the sensor holds no data, and so masks those pixels.
    """

    dark: np.ndarray
    flat: np.ndarray

    @classmethod
    def from_levels(
        cls, offsets: np.ndarray, gains: np.ndarray, centre: float, scale: float
    ) -> SensorPattern:
        """For pixels that read `(1 + gains) * value + offsets`, in the levels of `Frames.read`."""
        return cls(offsets * np.float64(scale) - gains * np.float64(centre), 1 + gains)

    @classmethod
    def masking(cls, blank: np.ndarray) -> SensorPattern:
        return cls(np.where(blank, np.nan, 0), np.ones(blank.shape, np.float32))

    def with_defects(self, pixels: np.ndarray) -> SensorPattern:
        """With these `(n, 2)` hot and cold pixels masked, since nothing was fitted for them."""
        dark = self.dark.copy()
        dark[tuple(pixels.T)] = np.nan
        return replace(self, dark=dark)

    def after(self, first: SensorPattern | None) -> SensorPattern:
        """Both as one, if this one was found in frames that were freed of the `first`."""
        if first is None:
            return self
        return SensorPattern(first.dark + first.flat * self.dark, first.flat * self.flat)

    def removed_from(self, frames: Frames) -> Frames:
        """It applies after the dark and flat that the frames have already."""
        dark = self.dark.astype(np.result_type(frames.data.dtype, np.float32))[None]
        flat = None if (self.flat == 1).all() else self.flat[None]
        if frames.flat is not None:
            dark, flat = dark * frames.flat, frames.flat if flat is None else flat * frames.flat
        return replace(frames, dark=dark if frames.dark is None else frames.dark + dark, flat=flat)
