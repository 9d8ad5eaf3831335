import io
import os
import signal
import subprocess
import sys
from contextlib import closing
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from numpy.testing import assert_allclose
from star_fields import SHIFTS, burst, sky_wcs

import napari_srhyper as sr
from napari_srhyper.cli import main, make_parser
from napari_srhyper.stacks.run import stack_steps


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    metadata = {"axes": "TYX", "PhysicalSizeX": 0.4}
    tifffile.imwrite("in.tif", burst(), ome=True, metadata=metadata)


def srhyper(line):
    return main([*line.split(), "--method", "sar"])


def test_help_loads_no_numerics_and_offers_every_setting_that_files_can_hold():
    command = [sys.executable, "-X", "importtime", "-m", "napari_srhyper.cli", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "numpy" not in done.stderr
    for name in {field.name for field in fields(sr.Settings)} - {"residuals", "draws"}:
        assert f"--{name.replace('_', '-')}" in done.stdout


def test_the_manual_lists_every_option():
    manual = (Path(__file__).parents[1] / "docs" / "command-line.md").read_text("utf-8")
    for action in make_parser()._actions[2:]:
        assert any(f"`{option}" in manual for option in action.option_strings), action.dest


def test_a_two_channel_series_comes_back_at_half_the_pixel_size(capsys):
    metadata = {"axes": "TCYX", "PhysicalSizeX": 0.2, "Channel": {"Name": ["GFP", "RFP"]}}
    tifffile.imwrite("two.ome.tif", np.stack([burst(), burst(seed=1)], 1), metadata=metadata)
    assert main(["two.ome.tif", "--factor", "2", "-o", "out.ome.tif"]) == 0
    out = sr.read("out.ome.tif")
    assert (out.shape, out.channel_names) == ((2, 80, 96), ("GFP", "RFP"))
    assert (out.pixel_size, out.unit) == ((0.1, 0.1), "um")
    printed = capsys.readouterr()
    assert {"channel", "dy", "dx", "beta", "alpha"} <= set(printed.out.splitlines()[0].split())
    assert printed.err == ""


def test_saved_settings_repeat_the_run_and_options_override_them():
    settings = sr.Settings(3, sr.GaussianPSF(1.0), SHIFTS, method="sar", alpha_scale=2.0)
    sr.save_settings("widget.json", settings)
    assert main(["in.tif", "--settings", "widget.json", "-o", "a.fits"]) == 0
    assert_allclose(fits.getdata("a.fits"), sr.reconstruct(burst(), **vars(settings)).image)
    line = "in.tif --settings widget.json --factor 2 --shifts estimate --no-levels --exclude 1,3-4"
    assert srhyper(f"{line} --window 6 --save-settings used.json -o b.fits") == 0
    used, _, window = sr.load_settings("used.json")
    assert (used.factor, used.shifts, used.levels, used.exclude) == (2, None, False, (1, 3, 4))
    assert (used.psf, used.alpha_scale, window) == (settings.psf, 2, 6)


@pytest.mark.parametrize(
    ("text", "psf"),
    [
        ("moffat:1.2,3", sr.MoffatPSF(1.2, 3)),
        (
            "microscope:520,0.8",
            sr.AiryPSF.from_microscope(
                wavelength_nm=520, numerical_aperture=0.8, pixel_size_um=0.4
            ),
        ),
        (
            "telescope:800,2.4,0.1",
            sr.AiryPSF.from_telescope(wavelength_nm=800, diameter_m=2.4, pixel_size_arcsec=0.1),
        ),
    ],
)
def test_psfs_by_name(text, psf):
    assert srhyper(f"in.tif --psf {text} --save-settings used.json -o a.fits") == 0
    used = sr.load_settings("used.json").settings.psf
    assert (type(used), vars(used)) == (type(psf), pytest.approx(vars(psf)))


def test_what_no_file_holds_is_not_computed():
    sr.save_settings("widget.json", sr.Settings(residuals=True, draws=100))
    assert srhyper("in.tif --settings widget.json --save-settings used.json -o a.fits") == 0
    used = sr.load_settings("used.json").settings
    assert (used.residuals, used.draws) == (False, 0)


def test_the_saved_table_gives_the_shifts_of_a_second_run():
    assert srhyper("in.tif --table frames.csv -o a.fits") == 0
    assert srhyper("in.tif --shifts frames.csv -o b.fits") == 0
    assert_allclose(fits.getdata("b.fits", "FRAMES")["dx"], fits.getdata("a.fits", "FRAMES")["dx"])


def test_dark_flat_and_mask_join_the_files_own_flags():
    dark, flat = np.random.default_rng(0).uniform(0.5, 1.5, (2, 40, 48))
    flags, mask = np.zeros((2, 40, 48), np.uint8)
    flags[5:12, 5:12] = mask[25:32, 25:32] = 4
    for name, image in (("dark", 50 * dark), ("flat", flat), ("mask", mask)):
        fits.writeto(f"{name}.fits", image)
    for k, frame in enumerate(burst() * flat + 50 * dark):
        header = sky_wcs((40, 48), 40 * k).to_header()  # wrong, and so ignored
        hdus = [fits.PrimaryHDU(frame, header), fits.ImageHDU(flags, name="DQ")]
        fits.HDUList(hdus).writeto(f"{k}.fits")
    inputs = " ".join(f"{k}.fits" for k in range(6))
    options = "--dark dark.fits --flat flat.fits --mask mask.fits --ignore-wcs"
    assert srhyper(f"{inputs} {options} -o a.fits") == 0
    raw = burst() * flat + 50 * dark
    expected = sr.reconstruct(raw, method="sar", dark=50 * dark, flat=flat, mask=(flags | mask) > 0)
    image = fits.getdata("a.fits")
    assert np.isnan(image[[17, 57], [17, 57]]).all()
    assert_allclose(image, np.where(expected.coverage, expected.image, np.nan), rtol=1e-5)


def test_a_large_run_goes_through_the_disk_and_leaves_only_its_output(monkeypatch):
    assert srhyper("in.tif -o a.tif") == 0
    monkeypatch.setattr("napari_srhyper.io.read.EAGER_BYTES", 0)
    monkeypatch.setattr("napari_srhyper.io.scratch.MEMORY_BYTES", 0)
    assert srhyper("in.tif -o b.tif") == 0
    assert_allclose(tifffile.imread("b.tif"), tifffile.imread("a.tif"), atol=0.01)
    assert sorted(path.name for path in Path().iterdir()) == ["a.tif", "b.tif", "in.tif"]


def test_nothing_is_overwritten_unless_told(capsys):
    Path("a.fits").write_text("earlier")
    assert srhyper("in.tif -o a.fits") == 1
    assert "--overwrite" in capsys.readouterr().err
    assert Path("a.fits").read_text() == "earlier"
    assert srhyper("in.tif -o a.fits --overwrite") == 0
    assert fits.getdata("a.fits").shape == (80, 96)


def test_no_file_of_a_set_and_no_linked_frame_is_overwritten(capsys):
    frames = burst()
    planes = "".join(
        f'<TiffData FirstT="{k}" PlaneCount="1"><UUID FileName="m{k}.ome.tif">urn:uuid:{k}</UUID>'
        "</TiffData>"
        for k in range(len(frames))
    )
    Path("links").mkdir()
    for k, frame in enumerate(frames):
        xml = (
            f'<?xml version="1.0"?><OME UUID="urn:uuid:{k}"><Image ID="Image:0"><Pixels '
            'DimensionOrder="XYCZT" Type="float" SizeX="48" SizeY="40" SizeC="1" SizeZ="1" '
            f'SizeT="6"><Channel SamplesPerPixel="1"/>{planes}</Pixels></Image></OME>'
        )
        tifffile.imwrite(f"m{k}.ome.tif", frame, description=xml, metadata=None)
        tifffile.imwrite(f"plain{k}.tif", frame)
        Path(f"links/{k}.tif").symlink_to(Path(f"plain{k}.tif").resolve())
    for source, frame in (("m0.ome.tif", "m3.ome.tif"), ("links", "plain3.tif")):
        before = Path(frame).read_bytes()
        for outputs in (f"-o {frame}", f"-o a.fits --table {frame}"):
            assert srhyper(f"{source} {outputs} --overwrite") == 1
            assert "also an input" in capsys.readouterr().err
        assert Path(frame).read_bytes() == before
    for _ in range(2):  # an earlier result among the frames may be replaced
        assert srhyper("links -o links/result.tif --overwrite") == 0


def test_a_terminal_gets_a_progress_bar(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    assert srhyper("in.tif -o a.fits") == 0
    assert "%|" in terminal.getvalue()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("gone.fits -o a.fits", "gone.fits: No such file"),
        ("in.tif -o in.tif --overwrite", "also an input"),
        (". -o in.tif --overwrite", "also an input"),
        ("in.tif -o a.jpg", "End the name in"),
        ("in.tif -o nowhere/a.fits", "does not exist"),
        ("in.tif -o a.fits --factor 9", "from 1 to 8"),
        ("in.tif -o a.fits --factor two", "--factor"),
        ("in.tif -o a.fits --exclude 4-2", "--exclude"),
        ("in.tif -o a.fits --shifts grid", "need 4 frames"),
        ("in.tif -o a.fits --shifts gone.csv", "gone.csv"),
        ("in.tif -o a.fits --psf gauss:1", "not a PSF"),
        ("in.tif -o a.fits --psf gaussian:-1", "above zero"),
        ("in.tif -o a.fits --psf-pixel-size 0.5", "need a file"),
        ("in.tif -o a.fits --frame-axis Z", "Choose the frame axis"),
        ("in.tif -o a.fits --frame-axis 1.5", "neither an index nor a letter"),
        ("in.tif -o a.fits --psf telescope:800,2.4", "no pixel size in arcsec. Add it"),
        ("in.tif", "--output"),
    ],
)
def test_an_error_is_one_line_and_writes_nothing(capsys, line, cause):
    with pytest.raises(SystemExit) as stop:
        sys.exit(srhyper(line))
    (message,) = capsys.readouterr().err.splitlines()
    assert stop.value.code in (1, 2)
    assert message.startswith("srhyper: error: ") and cause in message
    assert [path.name for path in Path().iterdir()] == ["in.tif"]


def test_mask_bits_and_folders_of_darks_and_flats(capsys):
    dark, flat = np.random.default_rng(0).uniform(0.5, 1.5, (2, 40, 48))
    dark, flat = 50 * dark, flat / np.median(flat)
    flags = np.full((40, 48), 4, np.uint8)
    flags[5:12, 5:12] = 2
    raw = burst() * flat + dark
    sets = {"lights": raw, "darks": [dark] * 3, "flats": [dark + flat * n for n in (900, 500)]}
    for name, frames in sets.items():
        Path(name).mkdir()
        for k, frame in enumerate(frames):
            hdus = [fits.PrimaryHDU(frame), fits.ImageHDU(flags, name="DQ")]
            fits.HDUList(hdus).writeto(f"{name}/{k}.fits")
    options = "--mask-bits 1,2 --dark darks --flat flats --flat-dark darks"
    assert srhyper(f"lights {options} -o a.fits") == 0
    expected = sr.reconstruct(raw, method="sar", dark=dark, flat=flat, mask=flags == 2)
    seen = np.where(expected.coverage, expected.image, np.nan)
    assert_allclose(fits.getdata("a.fits"), seen, atol=0.1)
    assert "the bad bits are 1, 2" in capsys.readouterr().out


posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and file modes")


@posix_only
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_no_scratch_folder(monkeypatch, name):
    def signalled(*arguments, **options):
        steps = stack_steps(*arguments, **options)
        with closing(steps):
            yield next(steps)
            assert list(Path().glob(".srhyper-*"))
            assert callable(signal.getsignal(number))  # or else the signal would end the tests
            signal.raise_signal(number)

    number = signal.Signals[name]
    monkeypatch.setattr("napari_srhyper.io.scratch.MEMORY_BYTES", 0)
    monkeypatch.setattr("napari_srhyper.command.stack_steps", signalled)
    before = signal.signal(number, signal.SIG_DFL)
    try:
        with pytest.raises(SystemExit) as stop:
            srhyper("in.tif -o a.fits")
    finally:
        assert signal.signal(number, before) is signal.SIG_DFL
    assert stop.value.code == 128 + number
    assert [path.name for path in Path().iterdir()] == ["in.tif"]


@posix_only
def test_a_replaced_file_keeps_its_mode():
    for name in ("a.fits", "a.csv"):
        Path(name).touch(0o600)
    assert srhyper("in.tif -o a.fits --table a.csv --overwrite") == 0
    for name in ("a.fits", "a.csv"):
        assert Path(name).stat().st_size > 0
        assert Path(name).stat().st_mode & 0o777 == 0o600


@posix_only
@pytest.mark.parametrize("option", ["--table", "--save-settings"])
def test_a_file_that_cannot_be_written_is_refused_before_the_run(capsys, option):
    Path("folder").mkdir()
    Path("closed").mkdir(0o500)
    Path("link").symlink_to("missing/a.csv")
    os.mkfifo("pipe")
    causes = {"folder": "is a folder", "pipe": "or a pipe", "link": "cannot be written"}
    if not os.access("closed", os.W_OK):  # root may write anywhere
        causes["closed/a.csv"] = "cannot be written"
    for path, cause in causes.items():
        assert srhyper(f"in.tif -o a.fits {option} {path} --overwrite") == 1
        assert cause in capsys.readouterr().err
        assert not Path("a.fits").exists()


def test_weight_files_and_darks_are_not_overwritten(capsys):
    Path("bias").mkdir()
    for name in ("a.fits", "a.weight.fits", "bias/0.fits"):
        fits.writeto(name, burst())
    for output in ("a.weight.fits", "bias/0.fits"):
        assert srhyper(f"a.fits --flat in.tif --flat-dark bias -o {output} --overwrite") == 1
        assert "also an input" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have only Unicode names")
@pytest.mark.parametrize("suffix", [".fits", ".ome.tif"])
def test_latin_1_names_work(capsys, suffix):
    word = os.fsdecode("été".encode("latin-1"))
    Path(word).mkdir()
    for k, frame in enumerate(burst()):
        fits.writeto(f"{word}/{word}{k}.fits", frame)
    tifffile.imwrite(f"{word}/{word}.tif", frame)
    assert srhyper(f"{word} -o {word}{suffix} --table {word}.csv") == 0
    assert sr.read(word + suffix).shape == (80, 96)
    assert "\\xe9t\\xe95.fits" in Path(f"{word}.csv").read_text("utf-8")
    assert "Not taken as frames: \\xe9t\\xe9.tif" in capsys.readouterr().out


def test_wavelengths_per_channel_come_from_the_file_or_the_option():
    channels = {"Name": ["DAPI", "GFP"], "EmissionWavelength": [460, 520]}
    metadata = {"axes": "TCYX", "PhysicalSizeX": 0.4, "Channel": channels}
    tifffile.imwrite("two.ome.tif", np.stack([burst()] * 2, 1), metadata=metadata)
    for name, wavelengths in (("a", "auto"), ("b", "460/520"), ("c", "460")):
        assert srhyper(f"two.ome.tif --psf microscope:{wavelengths},0.8 -o {name}.tif") == 0
    stated, given, shortest = (tifffile.imread(f"{name}.tif") for name in "abc")
    assert_allclose(stated, given)
    assert_allclose(stated[0], shortest[0])
    assert stated[1].std() > shortest[1].std()


def test_an_ome_zarr_input_is_never_written_over_or_into(capsys):
    assert srhyper("in.tif --window 2 -o movie.ome.zarr") == 0
    for outputs in ("-o movie.ome.zarr", "-o a.fits --table movie.ome.zarr/.zattrs"):
        assert srhyper(f"movie.ome.zarr {outputs} --overwrite") == 1
        assert "also an input" in capsys.readouterr().err


def test_a_movie_s_step_and_steadiness_are_saved_and_overridden(capsys):
    assert srhyper("in.tif --window 4 --step 2 --no-steady --save-settings a.json -o a.fits") == 0
    assert sr.load_settings("a.json").window == sr.Window(4, 2, steady=False)
    assert srhyper("in.tif --settings a.json --steady --save-settings b.json -o b.fits") == 0
    assert sr.load_settings("b.json").window == sr.Window(4, 2)
    drifting, steady = (sr.read(name).data[:, 8:-8, 8:-8] for name in ("a.fits", "b.fits"))
    assert np.std(steady[1] - steady[0]) < 0.3 * np.std(drifting[1] - drifting[0])
    assert srhyper("in.tif --step 2 -o c.fits") == 1
    assert "Give its window too" in capsys.readouterr().err


def test_a_grid_comes_from_a_file_which_is_never_replaced(capsys):
    Path("night").mkdir()
    for k, (frame, shift) in enumerate(zip(burst(), SHIFTS, strict=True)):
        fits.writeto(f"night/{k}.fits", frame, sky_wcs((40, 48), 30, shift).to_header())
    assert srhyper("night --grid north --extent union -o a.fits") == 0
    assert srhyper("night --grid a.fits --exclude 0 -o b.fits") == 0
    assert srhyper("night --grid a.fits --batch -o all") == 0
    first, *others = (sr.read(name) for name in ("a.fits", "b.fits", "all/night.fits"))
    wcs = first.exposures[0].wcs
    assert_allclose(wcs.pixel_scale_matrix * 3600, np.diag([-0.5, 0.5]), atol=1e-6)
    for other in others:
        assert other.shape == first.shape and other.exposures[0].wcs.wcs.compare(wcs.wcs, 1)
    for line, cause in {
        "night --grid a.fits -o a.fits --overwrite": "is also an input",
        "night --grid north --batch -o all": "1 of 1 inputs failed",
        "night --grid nowhere.fits -o c.fits": "nowhere.fits",
        "in.tif --grid north -o c.fits": "needs the WCS of the reference frame",
    }.items():
        assert srhyper(line) == 1
        assert cause in capsys.readouterr().err
