"""A result for each file, position or well."""

import csv
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from distributed import Client, get_task_stream
from numpy.testing import assert_allclose
from star_fields import burst
from videos import save_ser

import napari_srhyper as sr
from napari_srhyper.cli import main
from napari_srhyper.io import batch
from napari_srhyper.io.batch_items import Search
from napari_srhyper.io.read import Reading
from napari_srhyper.io.settings_file import SavedSettings

WELLS = ("A01", "A02", "B01")


@pytest.fixture(autouse=True)
def plate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("plate").mkdir()
    for seed, well in enumerate(WELLS):
        for t, frame in enumerate(burst(seed=seed)):
            tifffile.imwrite(f"plate/x_{well}_t{t}.tif", frame)


def run(**options):
    rows = sr.reconstruct_batch("plate", "out", **{"method": "sar"} | options)
    return [row.status for row in rows]


def summary():
    with Path("out/summary.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def times():
    return [Path(f"out/{well}.ome.tif").stat().st_mtime_ns for well in WELLS]


def test_a_bad_well_does_not_stop_the_rest_and_is_done_once_mended(capsys):
    whole = Path("plate/x_A02_t3.tif").read_bytes()
    Path("plate/x_A02_t3.tif").write_bytes(whole[:999])
    line = ["plate", "--batch", "-o", "out", "--method", "sar", "--psf", "microscope:500,0.8,0.4"]
    assert main(line) == 1
    assert "1 of 3 inputs failed" in capsys.readouterr().err
    first, failed, _ = summary()
    assert (first["output"], first["status"], first["used"]) == ("A01.ome.tif", "done", "6")
    assert failed["position"] == "A02"
    assert failed["status"] == "failed" and "x_A02_t3.tif is truncated" in failed["notes"]
    Path("plate/x_A02_t3.tif").write_bytes(whole)
    before = Path("out/B01.ome.tif").stat().st_mtime_ns
    assert main(line) == 0
    assert [row["status"] for row in summary()] == ["done"] * 3
    assert times()[2] == before
    psf = sr.MicroscopePSF(0.8, 500, 0.4)
    alone = sr.reconstruct(burst(seed=1), method="sar", psf=psf).image
    assert_allclose(tifffile.imread("out/A02.ome.tif"), alone, rtol=1e-4)


def test_an_interrupted_batch_resumes(monkeypatch):
    monkeypatch.setattr(batch, "TASK_VALUES", 0)
    job = batch.Batch(Path("out"), SavedSettings(sr.Settings(method="sar")))
    with closing(job.steps("plate")) as steps:
        next(step for step in steps if step.message == "A02: Saving")
    assert [row["status"] for row in summary()] == ["done", "waiting", "waiting"]
    before = Path("out/A01.ome.tif").stat().st_mtime_ns
    assert run() == ["done"] * 3
    assert times()[0] == before
    assert not list(Path("out").glob(".srhyper-*"))


def test_results_of_other_settings_or_frames_are_neither_kept_nor_lost_silently():
    run()
    before = times()
    tifffile.imwrite("plate/x_A01_t6.tif", burst()[0] + 1)
    assert run() == ["failed", "done", "done"]
    assert run(factor=3) == ["failed"] * 3
    assert "other settings or frames" in summary()[1]["notes"]
    assert times() == before
    shutil.copy("plate/x_B01_t0.tif", "out/B01.ome.tif")
    assert run(factor=3, overwrite=True) == ["done", "done", "failed"]
    assert tifffile.imread("out/A02.ome.tif").shape == (120, 144)
    assert tifffile.imread("out/B01.ome.tif").shape == (40, 48)


def test_a_batch_runs_on_a_cluster():
    options = {"processes": False, "n_workers": 1, "threads_per_worker": 2}
    with Client(dashboard_address=None, **options) as client, get_task_stream(client) as seen:
        assert run(format="ome.zarr") == ["done"] * 3
    assert len(seen.data) == 3
    alone = sr.reconstruct(burst(seed=2), method="sar").image
    assert_allclose(sr.read("out/B01.ome.zarr").data, alone, rtol=1e-4)


def test_what_counts_as_one_input():
    frames, root = burst(), Path("run")
    for folder in ("night/lights", "night/darks", "results"):
        (root / folder).mkdir(parents=True)
    for k, frame in enumerate(frames):
        fits.writeto(root / f"night/lights/{k}.fits", frame)
        fits.writeto(root / f"night/darks/{k}.fits", frame, fits.Header({"IMAGETYP": "Dark"}))
    for name in ("cell1_ch1", "cell1_ch2", "cell2_ch1", "cell2_ch2", "=a b", "results/old"):
        tifffile.imwrite(root / f"{name}.tif", frames, ome=True, metadata={"axes": "TYX"})
    with tifffile.TiffWriter(root / "scan.ome.tif") as tiff:
        for name, part in (("../left", frames), ("right", frames[:4, 1:])):
            tiff.write(part, photometric="minisblack", metadata={"axes": "TYX", "Name": name})
    save_ser(root / "cell1.ser", frames.astype(np.uint16))
    (root / "cell1.jpg").write_bytes(b"a preview")
    (root / "broken.czi").write_bytes(b"")
    items = Search(Reading(), None, {(root / "results").resolve()}).items([root])
    assert {item.name: getattr(item.frames, "axes", None) for item in items} == {
        "a_b": "TYX",
        "broken": None,
        "cell1": "TYX",
        "cell1_2": "CTYX",
        "cell2": "CTYX",
        "night_lights": "IYX",
        "scan_.._left": "TYX",
        "scan_right": "TYX",
    }


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("plate --batch -o plate", "also an input"),
        ("plate --batch -o out.tif", "needs a folder"),
        ("plate --batch -o .", "not a batch's table"),
        ("gone --batch -o out", "No such file"),
        ("plate --batch -o out --format png", "format cannot be"),
        ("plate --batch -o out --factor 9", "from 1 to 8"),
        ("plate --batch -o out --table a.csv", "for one result"),
        ("plate --format fits -o a.fits", "for a --batch"),
    ],
)
def test_a_batch_that_cannot_work_is_refused_before_it_writes(capsys, line, cause):
    Path("summary.csv").write_text("my own")
    assert main(line.split()) == 1
    assert cause in capsys.readouterr().err
    assert sorted(path.name for path in Path().iterdir()) == ["plate", "summary.csv"]
    assert Path("summary.csv").read_text() == "my own"
