"""The fields behind "Options", one form to a tab. A field is named as its setting is."""

from collections.abc import Callable
from dataclasses import astuple
from pathlib import Path
from typing import Any

from magicgui.widgets import CheckBox, LineEdit

from napari_srhyper.model.bayer import MOSAICS, NO_MOSAIC
from napari_srhyper.pipeline.settings import Area
from napari_srhyper.plugin.dock.controls import Choice, File, Form, Number
from napari_srhyper.plugin.dock.psf_form import LOADED
from napari_srhyper.stacks.stack import NORTH, Stack
from napari_srhyper.stacks.windows import Window, as_window, window_of
lazy from napari_srhyper.io.shift_file import load_shifts

ESTIMATE, NO_WCS = "Estimate them", "Estimate, ignoring the WCS"
TABLE, REGULAR = "From a CSV file", "Regular grid (the papers)"
EXTENTS = [("The reference frame", "reference"), ("All that any frame saw", "union")]
OTHER_FILE = "Another file's"


class FramesForm(Form):
    def __init__(self) -> None:
        super().__init__()
        tip = "Frames to leave out, counted from 0, such as: 3, 20-25"
        self.exclude = self.add("Exclude frames", LineEdit(), tip)
        self.exclude.native.setPlaceholderText("none")
        tip = "The result keeps this frame's position and brightness. Frames count from 0."
        self.reference = self.add("Reference frame", Number(blank="first usable"), tip)
        tip = "Make a movie, with one super-resolved image for each run of this many frames"
        self.window_length = self.add("Window (frames)", Number(blank="all frames"), tip)
        self.window_step = self.add(
            "Step (frames)",
            Number(blank="the window"),
            "Frames from one image of the movie to the next. Fewer than the window overlap.",
            self._is_movie,
        )
        self.steady = self.add(
            "",
            CheckBox(text="Hold the scene still", value=True),
            "Put the whole movie on its first image's grid. Unticked, it drifts as the frames do.",
            self._is_movie,
        )
        tip = "A Labels layer. Painted pixels of the frames do not reach the result."
        self.bad_pixels = self.add("Mask", Choice(), tip)
        self.every_frame = self.add(
            "",
            CheckBox(text="On every frame"),
            "Mask what is painted on any frame in all of them, as for a fault of the sensor",
            lambda: self.bad_pixels.value and self.bad_pixels.value.ndim > 2,
        )
        tip = (
            "The bits of the FITS files' masks that mark a bad pixel, such as 1,512 or BAD,SAT, "
            "or ~16,64 for all but those"
        )
        self.mask_bits = self.add("Mask bits", LineEdit(), tip)
        self.mask_bits.native.setPlaceholderText("the mission's rule")
        self.companions = {
            name: self.add(name.capitalize(), Choice(), tip)
            for name, tip in {
                "dark": "An image layer that is subtracted from each frame. A stack is combined",
                "flat": "An image layer of each pixel's sensitivity, which is divided out. A stack "
                "is combined",
                "flat dark": "The dark or bias that is subtracted from the flats",
                "variance": "An image layer of each pixel's noise variance, in frame units squared",
            }.items()
        }
        tip = "Values at or above this only show that the scene is at least so bright"
        self.saturation = self.add("Saturation (value)", Number(blank="automatic"), tip)
        self.mosaic = self.add(
            "Colour mosaic",
            Choice([("Automatic", None), ("None", NO_MOSAIC), *zip(MOSAICS, MOSAICS, strict=True)]),
            "The filters over a colour camera's first 2 x 2 pixels. Automatic takes them from the "
            "file, or recognises them in the frames. None takes the frames as they are.",
        )

    def _is_movie(self) -> bool:
        return bool(self.window_length.value.strip())

    def get_window(self) -> int | Window | None:
        if (length := self.window_length.get(int)) is None:
            return None
        return window_of(length, self.window_step.get(int), self.steady.value)

    def put_window(self, window: int | Window | None) -> None:
        length, step, steady = (None, None, True) if window is None else astuple(as_window(window))
        self.window_length.put(length)
        self.window_step.put(step)
        self.steady.value = steady


class MotionForm(Form):
    def __init__(self) -> None:
        super().__init__()
        self.frames: Stack | None = None
        self._loaded: Any = None
        self._has_wcs = False
        self.shifts = self.add(
            "Shifts",
            Choice.of(ESTIMATE),
            "How the frames' positions are known. Estimation starts from the WCS, if FITS files "
            "have one. The grid needs factor² frames, row by row.",
        )
        self.file = self.add(
            "Shift table",
            File("Tables (*.csv *.tsv *.txt);;All (*)"),
            "Columns dy and dx, in pixels or physical units. A saved frame table will do.",
            lambda: self.shifts.value == TABLE,
        )
        self.refine = self.add(
            "",
            CheckBox(text="Refine them"),
            "Take the given shifts as starting positions, and improve them from the frames",
            lambda: self.shifts.value in (TABLE, REGULAR, LOADED),
        )
        self.grid = self.add(
            "Grid",
            Choice(
                [("The reference frame's", None), ("North up", NORTH), (OTHER_FILE, OTHER_FILE)]
            ),
            "How the result's pixels lie on the sky. North up has no distortion. Another FITS "
            "image's grid makes the two match pixel for pixel, as for several filters.",
            lambda: self._has_wcs,
            is_choice=True,
        )
        self.grid_file = self.add(
            "Grid of",
            File("FITS images (*.fits *.fit *.fts *.gz *.fz);;All (*)"),
            "An image with a WCS, such as the saved result of another filter",
            lambda: self.grid.value == OTHER_FILE,
        )
        self.extent = self.add(
            "Result covers",
            Choice(EXTENTS),
            "The area of the result. Another file's grid brings its own, in place of the "
            "reference frame's. What no frame saw has a coverage of zero.",
        )

    def put_extent(self, extent: str | Area) -> None:
        """An `Area`, which only a script can choose, is offered once it was loaded."""
        loaded = [(LOADED, extent)] if isinstance(extent, Area) else []
        self.extent.offer([*EXTENTS, *loaded], extent)

    def set_frames(self, frames: Stack | None, has_wcs: bool) -> None:
        self.frames, self._has_wcs = frames, has_wcs
        first = [("From the WCS, refined", ESTIMATE), (NO_WCS, NO_WCS)]
        entries = first if has_wcs else [(ESTIMATE, ESTIMATE)]
        kinds = [TABLE, REGULAR] + [LOADED] * (self._loaded is not None)
        self.shifts.offer(entries + [(kind, kind) for kind in kinds])
        if not has_wcs:
            self.grid.value = None
        self.refresh()

    def get_grid(self) -> Path | str | None:
        """The `grid` of a `Reading`."""
        grid: Path | str | None = (
            self.grid_file.get() if self.grid.value == OTHER_FILE else self.grid.value
        )
        return grid

    def put(self, shifts: Any) -> None:
        self._loaded = None if isinstance(shifts, str) else shifts
        self.set_frames(self.frames, self._has_wcs)
        self.shifts.value = (
            ESTIMATE if shifts is None else REGULAR if self._loaded is None else LOADED
        )

    def get(self) -> Any:
        if self.shifts.value == TABLE:
            return load_shifts(self.file.get(), self.frames)
        return {REGULAR: "grid", LOADED: self._loaded}.get(self.shifts.value)


class FaultsForm(Form):
    def __init__(self) -> None:
        super().__init__()
        self.boxes = {
            name: self.add(
                label, CheckBox(text=action), f"{tip} Acts only if the data call for it."
            )
            for name, (label, action, tip) in {
                "outliers": ("Outliers", "Reject", "Hot pixels, cosmic rays, passing objects."),
                "bad_frames": ("Bad frames", "Leave out", "Blank, repeated or unrelated frames."),
                "levels": ("Changing light", "Match", "Bleaching, exposure, transparency, sky."),
                "photon_noise": ("Photon noise", "Allow for", "Noise that grows with brightness."),
                "frame_blur": ("Changing blur", "Allow for", "Seeing or focus that varies."),
                "rotation": ("Rotation and scale", "Follow", "Frames that turn or stretch."),
                "local_motion": ("Local motion", "Follow", "Seeing, living tissue, a scanner."),
                "backgrounds": ("Changing background", "Remove", "Gradients, stripes, ripples."),
                "pattern": ("Sensor pattern", "Remove", "Pixel offsets, dust, vignetting, text."),
            }.items()
        }


class ModelForm(Form):
    def __init__(self, has_prior: Callable[[], bool]) -> None:
        super().__init__()
        methods = "Adaptive (best)", "One smoothness (fastest)", "As published"
        self.method = self.add(
            "Method",
            Choice(zip(methods, ("adaptive", "sar", "published"), strict=True)),
            "Adaptive keeps edges and stars sharp. One smoothness is the papers' SAR prior, made "
            "right for real frames. As published follows the papers, and corrects no faults.",
            has_prior,
            is_choice=True,
        )
        tip = "Multiplies the smoothness: above 1 is smoother, below 1 sharper and noisier"
        self.alpha_scale = self.add("Smoothing (times)", Number(), tip)
        tip = "Fix the papers' smoothness alpha, in 1 / frame units squared"
        self.alpha = self.add("Alpha (1 / value²)", Number(blank="estimated"), tip)
        tip = "Fix the noise variance of all frames, in frame units squared"
        self.noise_variance = self.add("Noise (value²)", Number(blank="estimated"), tip)
        self.noise_groups = self.add(
            "Noise level",
            Choice(),
            "A noise level for each frame is how spoiled frames are found",
            lambda: not self.noise_variance.value,
        )
        tip = "The share of a sensor pixel's area that sees light, up to 1"
        self.fill_factor = self.add("Fill factor (of area)", Number(), tip)


class OutputForm(Form):
    def __init__(self) -> None:
        super().__init__()
        self.boxes = {
            name: self.add(label, CheckBox(text="Compute"), tip)
            for name, (label, tip) in {
                "resolution": ("Resolution", "Compare two halves of the frames, ring by ring"),
                "uncertainty": ("Uncertainty", "One standard deviation for each output pixel"),
                "residuals": ("Residuals", "Each frame minus what the result predicts for it"),
            }.items()
        }
        self.output_psf = self.add(
            "Output PSF (input px)",
            Number(blank="automatic"),
            "Show the scene through a clean Gaussian of this FWHM, as for photometry",
        )
