"""What the `srhyper` and `srhyper-plan` commands do with their options."""

from contextlib import closing
from dataclasses import astuple, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from napari_srhyper.errors import InputError
from napari_srhyper.io.batch import Batch
from napari_srhyper.io.batch_records import FAILED, SUMMARY
from napari_srhyper.io.files import format_of, is_folder, require_writable
from napari_srhyper.io.folders import frames_in
from napari_srhyper.io.psf_file import read_psf
from napari_srhyper.io.read import Reading, is_result
from napari_srhyper.io.scratch import scratch
from napari_srhyper.io.settings_file import SavedSettings, load_settings, save_settings
from napari_srhyper.io.shift_file import load_shifts
from napari_srhyper.io.sidecars import sidecars_of
from napari_srhyper.io.stage_plan import plan_acquisition
from napari_srhyper.io.tables import save_table
from napari_srhyper.io.units import convert
from napari_srhyper.io.write import check_output, write
from napari_srhyper.model.psf import PSF, AiryPSF, DiskPSF, GaussianPSF, MoffatPSF
from napari_srhyper.pipeline.settings import MEASURED_PSFS, Settings
from napari_srhyper.pipeline.tasks import Steps, T
from napari_srhyper.stacks.layout import Layout
from napari_srhyper.stacks.optics import MicroscopePSF
from napari_srhyper.stacks.run import output_bytes, stack_steps
from napari_srhyper.stacks.stack import NO_UNIT, Stack
from napari_srhyper.stacks.windows import Window, as_window, window_of

Options = dict[str, Any]
#: Settings whose text may need the frames, for their pixel size.
STACK_DEPENDENT = ("psf", "output_psf", "shifts")
FORMULAS: dict[str, Any] = {
    "gaussian": GaussianPSF,
    "airy": AiryPSF,
    "moffat": MoffatPSF,
    "disk": DiskPSF,
}
#: Each instrument's PSF, the name of its aperture, and the unit of its pixel size.
OPTICS: dict[str, tuple[Any, str, str]] = {
    "microscope": (AiryPSF.from_microscope, "numerical_aperture", "um"),
    "telescope": (AiryPSF.from_telescope, "diameter_m", "arcsec"),
}


def run(options: Options) -> None:
    """`options` holds only what was given on the command line."""
    if "batch" in options:
        _run_batch(options)
    elif "format" in options:
        raise InputError("--format is for a --batch. A single output's name gives its format.")
    else:
        _run_one(options)


def plan(options: Options) -> None:
    made = plan_acquisition(
        wavelength_nm=options["wavelength"],
        numerical_aperture=options["aperture"],
        pixel_size_um=options["pixel_size"],
    )
    if (output := options["output"]) and output.exists():
        raise InputError(f"{output} exists. Choose another name.")
    lines = [made.summary()]
    if made.factor > 1:
        lines += ["", _aligned(made.table)]
        if output:
            made.save(output)
            lines.append(f"Wrote {output}")
    print(*lines, sep="\n")


def _run_batch(options: Options) -> None:
    if alone := sorted(options.keys() & {"table", "save_settings", "position"}):
        raise InputError(
            f"--{alone[0].replace('_', '-')} is for one result. Leave it out of a batch."
        )
    batch = Batch(
        options["output"],
        _choices(options),
        _reading(options),
        options.get("format"),
        "flux" in options,
        "overwrite" in options,
        partial(_completed, options),
    )
    rows = _with_progress_bar(batch.steps(options["inputs"]))
    for row in rows:
        print(f"{row.output}: {row.status}.", *filter(None, (row.summary, row.notes)))
    print(f"Wrote {batch.folder / SUMMARY}")
    if failed := sum(row.status == FAILED for row in rows):
        raise InputError(f"{failed} of {len(rows)} inputs failed. See {batch.folder / SUMMARY}.")


def _run_one(options: Options) -> None:
    output, flux = options["output"], "flux" in options
    _protect_files(options)
    stack = _reading(options).read(options["inputs"], options.get("position"))
    settings, frame_axis, window = _completed(options, _choices(options), stack)
    layout = Layout(stack, stack.find_frame_axis(frame_axis), window)
    check_output(output, layout, flux=flux)
    size = output_bytes(layout, settings)
    with scratch(output.parent, size) as allocate:
        result = _with_progress_bar(
            stack_steps(stack, settings, frame_axis=frame_axis, window=window, allocate=allocate)
        )
        _protect_files(options)  # a file may have appeared during the run
        write(output, result, flux=flux)
    if "table" in options:
        save_table(options["table"], result)
    if "save_settings" in options:
        save_settings(options["save_settings"], settings, frame_axis, window)
    print(_aligned(result.table), "", *map(result.summary, result.planes), sep="\n")
    print(*(f"Note: {note}" for note in result.notes), f"Wrote {output}", sep="\n")


def _protect_files(options: Options) -> None:
    outputs = list(filter(None, map(options.get, ("output", "table", "save_settings"))))
    for number, path in enumerate(outputs):
        is_repeated = path.resolve() in map(Path.resolve, outputs[:number])
        if is_repeated or (path.exists() and _is_input(path, options)):
            raise InputError(f"{path} is also an input or another output. Choose another name.")
        if path.exists() and "overwrite" not in options:
            raise InputError(f"{path} exists. Choose another name, or add --overwrite.")
        if not path.parent.is_dir():
            raise InputError(f"{path}: The folder {path.parent} does not exist. Create it first.")
        require_writable(path)


def _is_input(path: Path, options: Options) -> bool:
    """Whether the run reads this file: by name, in a folder, or through another file."""
    extras = map(options.get, ("mask", "dark", "flat", "flat_dark", "grid", "psf", "output_psf"))
    for source in filter(Path.exists, map(Path, (*options["inputs"], *filter(None, extras)))):
        frames, others = frames_in(source) if is_folder(source) else ([source], [])
        others += [sidecar for file in frames for sidecar in sidecars_of(file).values()]
        for file in [file for file in frames if format_of(file) == "TIFF"]:
            from napari_srhyper.io.tiff_reader import open_tiff  # tifffile is slow to import

            others += open_tiff(file)[1]
        # In a folder, an earlier result is not taken as a frame.
        if any(_overlap(path, file) for file in frames + others) and not (
            is_folder(source) and format_of(path) and is_result(path)
        ):
            return True
    return False


def _overlap(path: Path, other: Path) -> bool:
    """Whether they are one file, or one lies inside the other, as in an OME-Zarr folder."""
    own, its = path.resolve(), other.resolve()
    return path.samefile(other) or own.is_relative_to(its) or its.is_relative_to(own)


def _reading(options: Options) -> Reading:
    return Reading(**{f.name: options[f.name] for f in fields(Reading) if f.name in options})


def _choices(options: Options) -> SavedSettings:
    """All that can be settled without the frames."""
    saved = (
        load_settings(options["settings"]) if "settings" in options else SavedSettings(Settings())
    )
    if {"psf_pixel_size", "psf_includes_pixel"} & set(options) and not format_of(
        options.get("psf", "")
    ):
        raise InputError("--psf-pixel-size and --psf-includes-pixel need a file after --psf.")
    names = {field.name for field in fields(Settings)} - set(STACK_DEPENDENT)
    # No file holds the residuals, and they are as large as the input.
    return SavedSettings(
        replace(saved.settings, residuals=False, **{k: options[k] for k in names & set(options)}),
        options.get("frame_axis", saved.frame_axis),
        _window(options, saved.window),
    )


def _window(options: Options, saved: int | Window | None) -> int | Window | None:
    length, step, steady = (None, None, True) if saved is None else astuple(as_window(saved))
    return window_of(
        options.get("window", length), options.get("step", step), options.get("steady", steady)
    )


def _completed(options: Options, choices: SavedSettings, stack: Stack) -> SavedSettings:
    given = {name: options[name] for name in STACK_DEPENDENT if name in options}
    for name in given.keys() & {"psf", "output_psf"}:
        given[name] = _psf(given[name], stack, options if name == "psf" else {})
    if given.get("shifts") == "estimate":
        given["shifts"] = None
    elif given.get("shifts", "grid") != "grid":
        given["shifts"] = load_shifts(given["shifts"], stack)
    return choices._replace(settings=replace(choices.settings, **given))


def _psf(text: str, stack: Stack, options: Options) -> PSF | str | None:
    if format_of(text):
        size, includes_pixel = options.get("psf_pixel_size"), "psf_includes_pixel" in options
        return read_psf(text, pixel_size=size, includes_pixel=includes_pixel, stack=stack)
    if text in ("none", *MEASURED_PSFS):
        return None if text == "none" else text
    kind, _, rest = text.lower().partition(":")
    try:
        if kind == "microscope" and ("/" in rest or rest.startswith("auto,")):
            return _per_channel(*rest.split(","))
        numbers = [float(number) for number in rest.split(",")]
        return _from_optics(kind, stack, *numbers) if kind in OPTICS else FORMULAS[kind](*numbers)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{text!r} is not a PSF. Use a form such as gaussian:1.2, or see --help."
        ) from error


def _per_channel(wavelengths: str, aperture: str, pixel: str | None = None) -> PSF:
    given = None if wavelengths == "auto" else tuple(map(float, wavelengths.split("/")))
    return MicroscopePSF(float(aperture), given, None if pixel is None else float(pixel))


def _from_optics(
    kind: str, stack: Stack, wavelength: float, aperture: float, pixel: float | None = None
) -> PSF:
    make, aperture_name, unit = OPTICS[kind]
    if pixel is None and stack.unit == NO_UNIT:
        raise InputError(f"The frames state no pixel size. Add it to the PSF, in {unit}.")
    pixel = convert(stack.pixel_size[1], stack.unit, unit) if pixel is None else pixel
    return make(wavelength_nm=wavelength, **{aperture_name: aperture, f"pixel_size_{unit}": pixel})


def _with_progress_bar(steps: Steps[T]) -> T:
    shape = "{percentage:3.0f}%|{bar:20}| {elapsed} {desc}"
    with closing(steps), tqdm(total=1, bar_format=shape, leave=False, disable=None) as bar:
        while True:
            try:
                step = next(steps)
            except StopIteration as stop:
                return stop.value
            bar.n = step.fraction
            bar.set_description_str(step.message)


def _aligned(table: dict[str, list[Any]]) -> str:
    def cell(name: str, value: Any) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        spec = "z.3f" if name in ("dy", "dx", "rotation") else "z.4g"
        return format(value, spec) if isinstance(value, float) else str(value)

    columns = []
    for name, values in table.items():
        cells = [name, *(cell(name, value) for value in values)]
        justify = str.ljust if isinstance(values[0], str) else str.rjust
        width = max(map(len, cells))
        columns.append([justify(text, width) for text in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))
