"""The samples, the walk-throughs and the manual's Python examples."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from spot_bursts import burst

import napari_srhyper as sr
from napari_srhyper.papers import simulate

ROOT = Path(__file__).parents[2]
WALKTHROUGHS = runpy.run_path(str(ROOT / "examples" / "walkthroughs.py"))


def test_the_papers_sample_needs_only_the_button(viewer, dock, press):
    viewer.open_sample("napari-srhyper", "papers")
    assert press() == ""
    truth = simulate(radius=5, snr=30).truth
    hold, _, mean, image = (np.mean((layer.data - truth) ** 2) for layer in viewer.layers[1:])
    assert image < min(hold / 2, mean)


def test_the_microscopy_walkthrough(viewer, dock, tmp_path):
    assert list(WALKTHROUGHS["microscopy"](viewer, dock, tmp_path)) == ["microscopy"]
    result = dock.results.run.result.first
    assert [frame for frame, remark in enumerate(result.remarks) if remark] == [13]
    assert result.resolution.period < 0.7 * result.resolution.mean_period
    _, times = np.unique(viewer.layers[-1].data[:, 1:], axis=0, return_counts=True)
    assert (times > 12).sum() == 6
    assert sr.read(tmp_path / "filaments.ome.tif").pixel_size[0] == pytest.approx(0.108, abs=1e-3)


def test_the_astronomy_walkthrough(viewer, dock, tmp_path):
    assert list(WALKTHROUGHS["astronomy"](viewer, dock, tmp_path)) == ["astronomy"]
    result = dock.results.run.result.first
    assert result.used.all()
    assert result.resolution.period < 0.7 * result.resolution.mean_period
    measured = re.search(r"FWHM ([0-9.]+)", dock.results.notes.text())
    assert float(measured[1]) == pytest.approx(0.9, abs=0.1)
    assert np.allclose(fits.getdata(tmp_path / "cluster.fits", "ERR"), viewer.layers[-1].data)


@pytest.mark.parametrize("page", ["README.md", "docs/microscopy.md"])
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frames = burst().frames
    sizes = {"PhysicalSizeX": 0.325, "PhysicalSizeY": 0.325}
    tifffile.imwrite("cells.ome.tif", frames, metadata={"axes": "TYX", **sizes})
    Path("exposures").mkdir()
    for k, frame in enumerate(frames):
        fits.writeto(f"exposures/{k}.fits", frame)
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    exec(code, {})
    (written,) = tmp_path.glob("result.*")
    assert sr.read(written).shape == (64, 80)
