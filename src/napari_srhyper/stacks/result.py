"""What the reconstruction of a whole stack gives back."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np

from napari_srhyper.notes import warnings_among
from napari_srhyper.pipeline.result import Result
from napari_srhyper.pipeline.settings import Settings
from napari_srhyper.stacks.layout import Index, Layout
from napari_srhyper.stacks.stack import NO_UNIT, Stack

if TYPE_CHECKING:  # not lazy, since a dataclass looks its fields' types up
    from astropy.wcs import WCS


@dataclass(frozen=True, eq=False, repr=False)
class StackResult:
    """Every window, channel and plane of a stack, super-resolved onto one grid.

    Its images have the source's axes in the source's order, less the frame axis. With a window,
    the frame axis stays, and counts windows.
    """

    #: The settings as they were given. Each plane's own are in its `Result`.
    settings: Settings
    layout: Layout
    #: Each 2D result, by its index along the axes other than y and x; `()` when there is one.
    planes: dict[Index, Result]
    #: The celestial WCS of the output grid.
    wcs: WCS | None = None
    #: Sentences on the run as a whole. `notes` adds those of the source and the planes.
    run_notes: tuple[str, ...] = ()
    #: `(y, x)`: what the reference frame was divided by, beyond its flat, for its pixels' areas.
    pixel_areas: Any = None
    #: On a chosen grid: an output pixel's height and width, in the source's unit.
    chosen_pixel: tuple[float, float] | None = None
    #: If colours were solved together: the same run with one plane for the three, and which of
    #: its planes each of `planes` is a colour of.
    joint: StackResult | None = None
    joint_indices: dict[Index, Index] = field(default_factory=dict)

    @classmethod
    def of(cls, result: Result) -> StackResult:
        """The result of a plain `reconstruct`, with no calibration."""
        frames = np.broadcast_to(0, (len(result.used), *result.motion.shape))
        return cls(result.settings, Layout(Stack(frames, "IYX"), 0), {(): result})

    @property
    def source(self) -> Stack:
        return self.layout.stack

    @property
    def first(self) -> Result:
        """The first plane, which for a plain stack of frames is the only one."""
        return next(iter(self.planes.values()))

    @property
    def fits(self) -> dict[Index, str]:
        """The planes that were solved separately, and their names. Of RGB, only red is listed."""
        if self.joint is None:
            return {index: self.layout.describe(index) for index in self.planes}
        firsts = {joint: index for index, joint in reversed(self.joint_indices.items())}
        return {firsts[joint]: name for joint, name in self.joint.fits.items()}

    @cached_property
    def clearest(self) -> Index:
        """Of the first channel's focal planes, that whose values vary most."""
        along = [self.source.axes[axis] for axis in self.layout.plane_axes]
        others = [k for k, letter in enumerate(along) if letter not in "ZQE"]
        planes = [index for index in self.planes if not any(index[k] for k in others)]
        return max(planes, key=self._variance) if len(planes) > 1 else planes[0]

    def found(self, name: str) -> bool:
        """Whether any plane has a "pattern", or has "local_motion"."""
        return any(getattr(plane, name) is not None for plane in self.planes.values())

    def _variance(self, index: Index) -> float:
        return float(np.var(np.asarray(self.planes[index].reference_frame)))

    @property
    def axes(self) -> str:
        return "".join(self.source.axes[axis] for axis in self.layout.output_axes)

    @property
    def units(self) -> tuple[str, ...]:
        return tuple(self.source.units[axis] for axis in self.layout.output_axes)

    @property
    def scale(self) -> tuple[float, ...]:
        """The step along each axis, in `units`."""
        scale, y = np.array(self.source.scale, float), self.source.y_axis
        scale[y : y + 2] = self.chosen_pixel or scale[y : y + 2] / self.settings.factor
        scale[self.layout.frame_axis] *= self.layout.step
        return tuple(scale[self.layout.output_axes].tolist())

    @property
    def translate(self) -> tuple[float, ...]:
        """Where the first output pixel's centre lies from the source's, in `units`.

        It is zero on a chosen grid, which only `wcs` relates to the source.
        """
        offset, y = np.zeros(len(self.source.axes)), self.source.y_axis
        if self.chosen_pixel is None:
            offset[y : y + 2] = np.add(self.origin, (1 / self.settings.factor - 1) / 2)
        return tuple((offset * self.source.scale)[self.layout.output_axes].tolist())

    @property
    def channel_names(self) -> tuple[str, ...]:
        return self.source.channel_names if "C" in self.axes else ()

    @cached_property
    def origin(self) -> tuple[int, int]:
        """Which pixel (y, x) of an unshifted frame the output starts at."""
        y, x = np.min([plane.origin for plane in self.planes.values()], axis=0).tolist()
        return y, x

    @cached_property
    def grid_shape(self) -> tuple[int, int]:
        """The output's height and width."""
        if self.wcs is not None and self.wcs.array_shape is not None:
            height, width = self.wcs.array_shape
            return height, width
        ends = [self._start(plane) + plane.image.shape for plane in self.planes.values()]
        height, width = np.max(ends, axis=0).tolist()
        return height, width

    @cached_property
    def image(self) -> Any:
        return self.array("image")

    def array(self, name: str) -> Any:
        """One of `Result`'s output-sized images for all planes, or None if it was not computed.

        The names are "image", "aligned_mean", "zero_order_hold", "g_sum", "coverage" and
        "uncertainty". Planes that are kept on disk give a dask array.
        """
        images = [self.plane_array(name, index) for index in self.planes]
        if images[0] is None:
            return None
        if not all(isinstance(image, np.ndarray) for image in images):
            images = [da.asarray(image) for image in images]
        whole = np.stack(images) if len(images) > 1 else images[0]
        whole = whole.reshape(self.layout.shape + self.grid_shape)
        return np.moveaxis(whole, -3, -1) if self.axes.endswith("S") else whole

    def plane_array(self, name: str, index: Index) -> Any:
        """One plane of `array(name)`."""
        plane = self.planes[index]
        image = getattr(plane, name)
        if image is None or image.shape == self.grid_shape:
            return image
        # With extent="union", planes that used different frames cover different areas.
        before = self._start(plane)
        after = self.grid_shape - before - image.shape
        widths = np.transpose([before, after]).tolist()
        image = image if isinstance(image, np.ndarray) else da.asarray(image)
        if after.min() < 0:  # a chosen grid need not end with a whole input-sized cell
            return image[: self.grid_shape[0], : self.grid_shape[1]]
        return np.pad(image, widths, "constant" if name == "coverage" else "edge")

    def _start(self, plane: Result) -> np.ndarray:
        return np.subtract(plane.origin, self.origin) * self.settings.factor

    @property
    def table(self) -> dict[str, list[Any]]:
        """`Result.table` for all planes, with alpha. Frames are counted through the whole stack."""
        if self.joint is not None:
            return self.joint.table
        columns: dict[str, list[Any]] = defaultdict(list)
        names = [exposure.name for exposure in self.layout.exposures]
        for index, plane in self.planes.items():
            frames = self.layout.frames(index)
            labels = self.layout.labels(index)
            part: dict[str, Any] = {name: [label] * len(frames) for name, label in labels.items()}
            part |= plane.table | {"frame": list(frames), "alpha": [plane.alpha] * len(frames)}
            if self.layout.focus:
                drift = self.layout.focus.get(self.layout.motion_group(index))
                part["dz"] = [0.0] * len(frames) if drift is None else drift.tolist()
            if len(set(names)) > 1:
                part["source"] = [names[frame] for frame in frames]
            for name, column in part.items():
                columns[name] += column
        return dict(columns)

    @property
    def notes(self) -> tuple[str, ...]:
        """All that the user should know. A note that only some planes have names them."""
        if self.joint is not None:
            return self.joint.notes
        places = defaultdict(list)
        for index, plane in self.planes.items():
            for note in plane.notes:
                places[note].append(self.layout.describe(index))
        own = (
            note if len(where) == len(self.planes) else type(note)(f"{'; '.join(where)}: {note}")
            for note, where in places.items()
        )
        return (*self.source.notes, *self.run_notes, *own)

    @property
    def warnings(self) -> tuple[str, ...]:
        """The notes that are more than routine information."""
        return warnings_among(self.notes)

    def summary(self, index: Index | None = None) -> str:
        """One sentence on a plane, by default the clearest, in the source's physical units."""
        index = self.clearest if index is None else index
        if self.joint is not None:
            return self.joint.summary(self.joint_indices[index])
        plane, source = self.planes[index], self.source
        known = source.unit != NO_UNIT
        cell = self.scale[self.axes.rindex("X")] * self.settings.factor
        sentence = plane.summary(cell, source.unit) if known else plane.summary()
        return f"{self.layout.describe(index)}: {sentence}" if len(self.planes) > 1 else sentence

    def __repr__(self) -> str:
        return f"<StackResult {self.axes}: {' '.join((self.summary(), *self.notes))}>"
