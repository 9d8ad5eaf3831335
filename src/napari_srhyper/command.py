"""What the `srhyper` and `srhyper-plan` commands do with their options."""

from contextlib import closing
from dataclasses import astuple, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from napari_srhyper.errors import InputError
from napari_srhyper.io.atomic import require_writable
from napari_srhyper.io.batch import Batch
from napari_srhyper.io.batch_records import FAILED, SUMMARY
from napari_srhyper.io.files import format_of
from napari_srhyper.io.input_guard import is_input
from napari_srhyper.io.pattern_files import pattern_paths, save_pattern
from napari_srhyper.io.psf_text import parse_psf
from napari_srhyper.io.read import Reading
from napari_srhyper.io.scratch import scratch
from napari_srhyper.io.settings_file import SavedSettings, load_settings, save_settings
from napari_srhyper.io.shift_file import load_shifts
from napari_srhyper.io.stage_plan import plan_acquisition
from napari_srhyper.io.tables import save_table
from napari_srhyper.io.write import check_output, without_unwritten, write
from napari_srhyper.pipeline.settings import Settings
from napari_srhyper.pipeline.tasks import Steps
from napari_srhyper.stacks.found_masters import require_shared_masters
from napari_srhyper.stacks.layout import Layout
from napari_srhyper.stacks.result import StackResult
from napari_srhyper.stacks.room import output_bytes
from napari_srhyper.stacks.run import stack_steps
from napari_srhyper.stacks.stack import Stack
from napari_srhyper.stacks.windows import Window, as_window, window_of

Options = dict[str, Any]
#: Settings whose text may need the frames, for their pixel size.
STACK_DEPENDENT = ("psf", "output_psf", "shifts")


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
        lines += ["", _in_columns(made.table)]
        if output:
            made.save(output)
            lines.append(f"Wrote {output}")
    print(*lines, sep="\n")


def _run_batch(options: Options) -> None:
    if alone := sorted(options.keys() & {"table", "save_settings", "save_pattern", "position"}):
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
        partial(_with_stack_dependent, options),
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
    settings, frame_axis, window = _with_stack_dependent(options, _choices(options), stack)
    layout = Layout(stack, stack.find_frame_axis(frame_axis), window)
    check_output(output, layout, flux=flux)
    if "save_pattern" in options:
        require_shared_masters(layout)
    size = output_bytes(layout, settings)
    with scratch(output.parent, size) as allocate:
        result = _with_progress_bar(
            stack_steps(stack, settings, frame_axis=frame_axis, window=window, allocate=allocate)
        )
        _protect_files(options)  # a file may have appeared during the run
        write(output, result, flux=flux)
        # The pattern may be among the scratch arrays.
        saved = (
            [_save_pattern(options["save_pattern"], result)] if "save_pattern" in options else []
        )
    if "table" in options:
        save_table(options["table"], result)
    if "save_settings" in options:
        save_settings(options["save_settings"], settings, frame_axis, window)
    print(_in_columns(result.table), "", *map(result.summary, result.fits), sep="\n")
    for note in result.notes:
        print("Warning:" if note in result.warnings else "Note:", note)
    print(f"Wrote {output}", *saved, sep="\n")


def _save_pattern(path: Path, result: StackResult) -> str:
    """Save it if there is one, and say what was done."""
    dark, flat = pattern_paths(path)
    if not result.found("pattern"):
        return f"Warning: No sensor pattern was found, so {dark} and {flat} were not written."
    save_pattern(path, result)
    return f"Wrote {dark} and {flat}"


def _protect_files(options: Options) -> None:
    """Refuse an output that is an input, that exists without --overwrite, or cannot be written."""
    outputs = list(filter(None, map(options.get, ("output", "table", "save_settings"))))
    outputs += pattern_paths(options["save_pattern"]) if "save_pattern" in options else ()
    extras = map(options.get, ("mask", "dark", "flat", "flat_dark", "grid", "psf", "output_psf"))
    sources = [*options["inputs"], *filter(None, extras)]
    for number, path in enumerate(outputs):
        is_repeated = path.resolve() in map(Path.resolve, outputs[:number])
        if is_repeated or (path.exists() and is_input(path, sources)):
            raise InputError(f"{path} is also an input or another output. Choose another name.")
        if path.exists() and "overwrite" not in options:
            raise InputError(f"{path} exists. Choose another name, or add --overwrite.")
        if not path.parent.is_dir():
            raise InputError(f"{path}: The folder {path.parent} does not exist. Create it first.")
        require_writable(path)


def _reading(options: Options) -> Reading:
    return Reading(**{f.name: options[f.name] for f in fields(Reading) if f.name in options})


def _choices(options: Options) -> SavedSettings:
    """The saved settings under the options, less those that need the frames."""
    saved = (
        load_settings(options["settings"]) if "settings" in options else SavedSettings(Settings())
    )
    if {"psf_pixel_size", "psf_includes_pixel"} & set(options) and not format_of(
        options.get("psf", "")
    ):
        raise InputError("--psf-pixel-size and --psf-includes-pixel need a file after --psf.")
    names = {field.name for field in fields(Settings)} - set(STACK_DEPENDENT)
    given = {name: options[name] for name in names & set(options)}
    return SavedSettings(
        without_unwritten(replace(saved.settings, **given)),
        options.get("frame_axis", saved.frame_axis),
        _window(options, saved.window),
    )


def _window(options: Options, saved: int | Window | None) -> int | Window | None:
    length, step, steady = (None, None, True) if saved is None else astuple(as_window(saved))
    return window_of(
        options.get("window", length), options.get("step", step), options.get("steady", steady)
    )


def _with_stack_dependent(options: Options, choices: SavedSettings, stack: Stack) -> SavedSettings:
    given = {name: options[name] for name in STACK_DEPENDENT if name in options}
    if "psf" in given:
        size, includes_pixel = options.get("psf_pixel_size"), "psf_includes_pixel" in options
        given["psf"] = parse_psf(given["psf"], stack, size, includes_pixel)
    if "output_psf" in given:
        given["output_psf"] = parse_psf(given["output_psf"], stack)
    if given.get("shifts") == "estimate":
        given["shifts"] = None
    elif given.get("shifts", "grid") != "grid":
        given["shifts"] = load_shifts(given["shifts"], stack)
    return choices._replace(settings=replace(choices.settings, **given))


def _with_progress_bar[T](steps: Steps[T]) -> T:
    shape = "{percentage:3.0f}%|{bar:20}| {elapsed} {desc}"
    with closing(steps), tqdm(total=1, bar_format=shape, leave=False, disable=None) as bar:
        while True:
            try:
                step = next(steps)
            except StopIteration as stop:
                value: T = stop.value
                return value
            bar.n = step.fraction
            bar.set_description_str(step.message)


def _in_columns(table: dict[str, list[Any]]) -> str:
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
