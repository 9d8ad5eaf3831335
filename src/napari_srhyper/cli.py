"""The `srhyper` command's options. Nothing heavy loads until they have been read."""

import argparse
import io
import logging
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from napari_srhyper.errors import InputError
from napari_srhyper.io import frame_numbers
from napari_srhyper.model.bayer import MOSAICS, NO_MOSAIC
from napari_srhyper.pipeline.settings import CORRECTIONS, EXTENTS, MAX_FACTOR, METHODS, Settings
lazy from napari_srhyper import command

CORRECTION_HELP = {
    "outliers": "reject hot pixels, cosmic rays and trails",
    "bad_frames": "leave out blank, repeated and unrelated frames",
    "levels": "fit a gain and an offset per frame",
    "photon_noise": "let the noise grow with brightness",
    "frame_blur": "fit blur that differs between frames",
    "rotation": "fit rotation and scale",
    "local_motion": "follow parts of the scene that move, as in seeing, tissue or a scanner",
    "backgrounds": "remove gradients, stripes and interference that change between frames",
    "pattern": "remove what stays on the sensor: pixel offsets, dust, vignetting, field stops",
}
PATTERN_HELP = (
    "save the sensor's pattern for later runs: cam.fits gives cam_dark.fits and cam_flat.fits"
)
STOP_SIGNALS = ("SIGTERM", "SIGHUP")
PSF_HELP = (
    "none, gaussian:FWHM, airy:FWHM, moffat:FWHM[,BETA], disk:RADIUS, "
    "microscope:WAVELENGTH_NM,NA[,PIXEL_UM] (460/520 for a wavelength per channel, auto for the "
    "file's), telescope:WAVELENGTH_NM,DIAMETER_M[,PIXEL_ARCSEC], "
    "stars, likelihood, or a FITS or TIFF file (default: none, the sensor pixel only)"
)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}. See {self.prog} --help.\n")


def index_or_letter(text: str) -> int | str:
    try:
        return text if text.isalpha() else int(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text!r} is neither an index nor a letter") from error


def frames(text: str) -> tuple[int, ...]:
    try:
        return frame_numbers.parse(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error).rstrip(".")) from error


def make_parser() -> Parser:
    # An option that is not given is absent, so that a settings file or a default decides.
    parser = Parser(
        prog="srhyper",
        usage="%(prog)s INPUT... -o OUTPUT [--factor L] [options]",
        description="Turn shifted frames of one scene into a super-resolved image. "
        "Lengths are in input pixels, and frames count from 0.",
        argument_default=argparse.SUPPRESS,
    )
    switch = argparse.BooleanOptionalAction

    add = parser.add_argument_group("files").add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="images, videos, or folders")
    add("-o", "--output", type=Path, required=True, help="ends in .fits, .ome.tif or .ome.zarr")
    add("--overwrite", action="store_true", help="replace files that exist")
    add("--flux", action="store_true", help="write flux per output pixel, not surface brightness")
    add("--table", type=Path, metavar="CSV", help="also save the frame table")
    add("--settings", type=Path, metavar="JSON", help="start from saved settings")
    add("--save-settings", type=Path, metavar="JSON", help="save the settings of this run")
    add("--position", metavar="NAME", help="the position, well or series to read, or its number")
    add("--extension", metavar="HDU", help="the FITS extension to read: 1, SCI or SCI,2")
    add("--mask", type=Path, metavar="FILE", help="an image that is not zero at bad pixels")
    add("--mask-bits", metavar="BITS", help="the bad bits of FITS masks: 1,512, BAD,SAT or '~16'")
    add("--dark", type=Path, metavar="PATH", help="an image to subtract, or a folder or cube")
    add("--flat", type=Path, metavar="PATH", help="an image to divide by, or a folder or cube")
    add("--flat-dark", type=Path, metavar="PATH", help="the dark or bias of the flats")
    add("--save-pattern", type=Path, metavar="FILE", help=PATTERN_HELP)

    add = parser.add_argument_group("batch").add_argument
    add(
        "--batch", action="store_true", help="a result per file, position or well, in folder OUTPUT"
    )
    add("--format", metavar="ENDING", help="of a batch's results: ome.tif, ome.zarr or fits")

    add = parser.add_argument_group("reconstruction").add_argument
    add("--factor", type=int, metavar="L", help=f"1 to {MAX_FACTOR} (default: {Settings.factor})")
    add("--method", choices=METHODS, help=f"default: {Settings.method}")
    add("--psf", help=PSF_HELP)
    add("--psf-pixel-size", type=float, metavar="SIZE", help="of a PSF file that does not state it")
    add("--psf-includes-pixel", action="store_true", help="the PSF file holds the pixel's blur")
    add("--output-psf", metavar="PSF", help="give the scene as this PSF would show it")
    add("--uncertainty", action=switch, help="also write a standard deviation per pixel")
    add("--resolution", action=switch, help="measure the resolution on two halves of the frames")

    add = parser.add_argument_group("frames and positions").add_argument
    add("--frame-axis", type=index_or_letter, metavar="AXIS", help="an index, or a letter like T")
    add("--window", type=int, metavar="N", help="make a movie, of one image per N frames")
    add("--step", type=int, metavar="N", help="frames from one image to the next (default: window)")
    add("--steady", action=switch, help="hold a movie's drifting scene still (default)")
    add("--shifts", metavar="SOURCE", help="estimate (default), grid, or a CSV file with dy and dx")
    add("--refine", action=switch, help="take the given shifts only as a start")
    add("--ignore-wcs", action="store_true", help="neither start from the WCS nor write it")
    add("--reference", type=int, metavar="FRAME", help="the frame whose place and levels are kept")
    add("--exclude", type=frames, metavar="FRAMES", help="leave out frames, such as 0,4-6")
    add("--grid", help="north for north up, or a FITS image to match pixel for pixel")
    add("--extent", choices=EXTENTS, help=f"the area to cover (default: {Settings.extent})")

    add = parser.add_argument_group("sensor and smoothness").add_argument
    add("--fill-factor", type=float, metavar="SHARE", help="the sensitive share of a pixel's area")
    add("--saturation", type=float, metavar="VALUE", help="the level at which pixels clip")
    add(
        "--mosaic",
        choices=(*MOSAICS, NO_MOSAIC),
        help="the colour filters of raw frames (default: as the file states, or recognised)",
    )
    add("--alpha", type=float, help="fix the smoothness")
    add("--alpha-scale", type=float, metavar="TIMES", help="multiply the smoothness")
    add("--noise-variance", type=float, metavar="VALUE", help="fix the noise")
    add("--noise-groups", choices=("frame", "shared"), help="a noise level per frame, or one")

    add = parser.add_argument_group("corrections, each on by default").add_argument
    for name in CORRECTIONS:
        add(f"--{name.replace('_', '-')}", action=switch, help=CORRECTION_HELP[name])
    return parser


@contextmanager
def _exiting_on_signals() -> Iterator[None]:
    """Let `kill` and a closed terminal unwind the stack, so that scratch files are removed."""
    # Windows has no SIGHUP, and under nohup it is ignored. Only the main thread gets signals.
    is_main = threading.current_thread() is threading.main_thread()
    named = [number for number in signal.Signals if is_main and number.name in STOP_SIGNALS]
    caught = [number for number in named if signal.getsignal(number) is signal.SIG_DFL]

    def handle(handler: Any) -> None:
        for number in caught:
            signal.signal(number, handler)

    def stop(number: int, frame: object) -> NoReturn:
        handle(signal.SIG_IGN)  # a second signal must not cut the cleaning up short
        sys.exit(128 + number)

    handle(stop)
    try:
        yield
    finally:
        handle(signal.SIG_DFL)


def make_plan_parser() -> Parser:
    parser = Parser(
        prog="srhyper-plan",
        description="Say whether a widefield microscope gains from shifted frames, and how to "
        "move its stage.",
    )
    add = parser.add_argument
    add("--wavelength", type=float, required=True, metavar="NM", help="the shortest emission")
    add("--aperture", type=float, required=True, metavar="NA", help="the numerical aperture")
    add("--pixel-size", type=float, required=True, metavar="UM", help="in the specimen")
    add("-o", "--output", type=Path, metavar="CSV", help="save the steps, for srhyper --shifts")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run `srhyper`, and return its exit status."""
    return _exit_status(make_parser(), arguments, "run")


def plan(arguments: Sequence[str] | None = None) -> int:
    """Run `srhyper-plan`, and return its exit status."""
    return _exit_status(make_plan_parser(), arguments, "plan")


def _exit_status(parser: Parser, arguments: Sequence[str] | None, action: str) -> int:
    """`action` names a function of `command`."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal may lack the letters of a name
        sys.stdout.reconfigure(errors="backslashreplace")
    options = vars(parser.parse_intermixed_args(arguments))
    try:
        with _exiting_on_signals(), warnings.catch_warnings():
            # Many cameras write header cards that astropy warns of, at length, and then reads.
            warnings.filterwarnings("ignore", module="astropy")
            # Readers log what they cannot parse. What matters of that is raised as an error.
            logging.basicConfig(handlers=[logging.NullHandler()])
            getattr(command, action)(options)
    except (InputError, OSError, MemoryError) as error:
        message = " ".join(str(error).splitlines()) or "Out of memory. Lower the factor."
        print(f"{parser.prog}: error: {message}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"{parser.prog}: cancelled", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
