import json
from dataclasses import fields, is_dataclass

import dask.array as da
import numpy as np
import pytest
from star_fields import SHIFTS, render

import napari_srhyper as sr
from napari_srhyper.io.python_call import python_call
from napari_srhyper.pipeline.settings import Area

STAR = render(np.array([(5.0, 5.0)]), 1, (11, 11))
CASES = [
    sr.Settings(),
    sr.Settings(3, "stars", "grid", method="published", noise_groups=("a'\"\n", "µ"), draws=2),
    sr.Settings(np.int64(4), sr.MoffatPSF(1.5, 3), SHIFTS, exclude=(1,), outliers=False),
    sr.Settings(psf=[sr.DiskPSF(1), None, sr.AiryPSF(2)], output_psf=sr.GaussianPSF(0.7)),
    sr.Settings(psf=sr.SampledPSF(STAR, 0.5, True), noise_variance=np.array([1.0, 2.5])),
    sr.Settings(shifts=sr.Motion(np.arange(12.0).reshape(2, 2, 3), (8, 9)), saturation=np.inf),
]


def plain(value):
    if is_dataclass(value):
        return type(value), {
            field.name: plain(getattr(value, field.name)) for field in fields(value)
        }
    return list(map(plain, value)) if isinstance(value, list | tuple | np.ndarray) else value


@pytest.mark.parametrize("settings", CASES)
def test_every_setting_comes_back_from_a_file(tmp_path, settings):
    sr.save_settings(tmp_path / "a.json", settings, "Z", 4)
    assert plain(sr.load_settings(tmp_path / "a.json")) == [plain(settings), "Z", 4]
    saved = json.loads((tmp_path / "a.json").read_text())
    assert saved.keys() >= {"format_version", *(field.name for field in fields(settings))}


def test_what_a_run_accepts_is_saved_so_that_it_loads(tmp_path):
    given = {"exclude": {2}, "outliers": 0, "shifts": da.from_array(SHIFTS)}
    sr.save_settings(tmp_path / "a.json", sr.Settings(extent=Area((1, 2), (3, 4)), **given))
    loaded = sr.load_settings(tmp_path / "a.json").settings
    assert (loaded.exclude, loaded.outliers, loaded.extent) == ((2,), False, Area((1, 2), (3, 4)))
    assert loaded.shifts.tolist() == SHIFTS.tolist()


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"outliers": "no"}, "Use True or False"),
        ({"exclude": 3}, "a list of frames"),
        ({"exclude": "1,2"}, "a list of frames"),
        ({"extent": np.zeros(2)}, "Use 'reference' or 'union'"),
    ],
)
def test_a_setting_of_the_wrong_type_is_refused(wrong, cause):
    with pytest.raises(sr.InputError, match=cause):
        sr.Settings(**wrong)


@pytest.mark.parametrize("settings", CASES)
def test_the_python_call_repeats_the_settings(monkeypatch, settings):
    monkeypatch.setattr(sr, "reconstruct", lambda _, **chosen: sr.Settings(**chosen), raising=False)
    variables = {"frames": None}
    exec(python_call(settings), variables)
    assert plain(variables["result"]) == plain(settings)


def test_the_python_call_keeps_a_path_as_text(monkeypatch):
    path = 'C:\\new\\it\'s "1".tif'
    monkeypatch.setattr(sr, "read", list, raising=False)
    monkeypatch.setattr(sr, "reconstruct_stack", lambda *a, **k: (a, k), raising=False)
    variables = {}
    exec(python_call(sr.Settings(), 1, 8, paths=[path]), variables)
    assert variables["result"] == (([path],), {"factor": 2, "frame_axis": 1, "window": 8})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_short_file_from_a_text_editor(tmp_path, encoding):
    (tmp_path / "a.json").write_text('{"factor": 3,\r\n"format_version": 1}', encoding)
    assert plain(sr.load_settings(tmp_path / "a.json").settings) == plain(sr.Settings(3))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"factor": 2}', "not a settings file"),
        ('{"format_version": 2}', "format version 2"),
        ('{"format_version": 1, "fac', "not JSON"),
        ('{"format_version": 1, "facter": 2}', "'facter' is not a setting"),
        ('{"format_version": 1, "factor": 9}', "from 1 to 8"),
        ('{"format_version": 1, "factor": 2, "factor": 3}', "factor twice"),
        ('{"format_version": 1, "outliers": "false"}', "must be true or false"),
        ('{"format_version": 1, "exclude": 3}', "exclude is 3, but it must be a list"),
        ('{"format_version": 1, "reference": "3"}', 'reference is "3", but it must be a whole'),
        ('{"format_version": 1, "window": 2.5}', "window is 2.5, but it must be a whole number"),
        ('{"format_version": 1, "alpha": true}', "alpha is true, but it must be a number"),
        ('{"format_version": 1, "psf": {"kind": "write"}}', "not a kind of PSF"),
        ('{"format_version": 1, "psf": {"kind": "DiskPSF"}}', "needs radius"),
    ],
)
def test_a_wrong_file_is_named_with_its_cause(tmp_path, text, cause):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(sr.InputError, match=f"a.json: .*{cause}"):
        sr.load_settings(tmp_path / "a.json")
