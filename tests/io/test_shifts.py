import csv
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import napari_srhyper as sr
from napari_srhyper.io.tables import table_text

EXPECTED = [(0, 0), (0.5, -1.25), (-2, 0.75)]
STACK = sr.Stack(np.zeros((3, 40, 48)), scale=(1, 0.2, 0.4), units=("pixel", "µm", "µm"))


def load(tmp_path, text, stack=STACK, encoding="utf-8"):
    (tmp_path / "shifts.csv").write_bytes(text.encode(encoding))
    return sr.load_shifts(tmp_path / "shifts.csv", stack)


@pytest.mark.parametrize(
    "text",
    [
        "dy,dx\n0,0\n0.5,-1.25\n-2,0.75\n",
        "DX, DY\r\n0, 0\r\n-1.25, .5\r\n\r\n+7.5e-1, \N{MINUS SIGN}2\r\n,\r\n",
        "Drift in x and y\n\nX shift [px];Y shift [px]\n0;0\n-1,25;0,5\n0,75;-2\n",
        'dy,dx,note\n0,0,"a, b"\n"0,5","-1,25",\n-2,"0,75","two\nlines"\n',
        "# dy dx\n0.0e+00  0.0e+00\n5.0e-01 -1.25e+00\n-2 0.75\n",
        "\tshiftRow\tshiftCol\n0\t0\t0\n1\t0.5\t-1.25\n2\t-2\t0.75\n",
        "Slice,dX,dY\n3,0.75,-2\n1,0,0\n2,-1.25,0.5\n",
        "dx_std_px,dx_mean_px,dy_mean_px\n9,0,0\n9,-1.25,0.5\n9,0.75,-2\n",
        "Δy (µm),Δx (nm)\n0,0\n0.1,-500\n-0.4,300\n",
        "dy,dx\num,um\n0,0\n0.1,-0.5\n-0.4,0.3\n",
        "dy,dx\n0 um,0 um\n0.1 um,-0.5 um\n-0.4 um,300 nm\n",
        "Stage X (microns)  Stage Y (microns)\n900    -50\n899.5  -49.9\n900.3  -50.4\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert_allclose(load(tmp_path, text), EXPECTED, atol=1e-9)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings_of_spreadsheets(tmp_path, encoding):
    text = "dy (µm);dx (µm)\n0;0\n0,1;-0,5\n-0,4;0,3\n"
    assert_allclose(load(tmp_path, text, encoding=encoding), EXPECTED)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("0,0\n1,2\n", "order is unknown"),
        ("dy,dx\n", "no row of shifts"),
        ("dy,dx\n0,0\n0,5,1,25\n", "Line 3 has 4 values"),
        ("dy,dx\n0,0\n1,n/a\n", "Line 3 has 'n/a' under 'dx'"),
        ("dy,dx\n0,0\n1\n", "Line 3 has '' under 'dx'"),
        ("dy,dx,x shift\n0,0,1\n", "Both 'dx' and 'x shift'"),
        ("dy (steps),dx (steps)\n0,0\n", "'steps' is not understood"),
        ("dy (arcsec),dx (arcsec)\n0,0\n", "arcsec cannot be converted to um"),
        ("Shifts in µm\ndy,dx\n0,0\n", "mentions µm, but its columns have no unit"),
        ("dy,dx,unit\n0,0,nm\n", "mentions nm"),
        ("dy;dx\n0.5;1,250\n", "both points and commas"),
        ("frame,dy,dx\n0,0,0\n2,1,1\n", "no row for frame 1"),
        ("frame,dy,dx\n0,0,0\n0,1,1\n", "Line 3 gives frame 0 a second"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(sr.InputError, match=f"shifts.csv: .*{cause}"):
        load(tmp_path, text)


def test_physical_units_need_a_pixel_size(tmp_path):
    with pytest.raises(sr.InputError, match="frames state no pixel size"):
        load(tmp_path, "dy_um,dx_um\n0,0\n", sr.Stack(STACK.data))


def test_the_saved_table_loads_back_exactly(tmp_path, result):
    sr.save_table(tmp_path / "a.csv", result)
    assert_allclose(sr.load_shifts(tmp_path / "a.csv"), result.shifts, rtol=0, atol=0)
    warped = sr.Motion(
        result.motion.with_terms(6).coefficients
        + np.random.default_rng(0).normal(0, 0.1, (6, 2, 6)),
        result.motion.shape,
    )
    sr.save_table(tmp_path / "a.csv", replace(result, motion=warped))
    again = sr.load_shifts(tmp_path / "a.csv", STACK)
    assert_allclose(again.coefficients, warped.coefficients, rtol=0, atol=0)


def test_a_rotation_column_is_not_ignored(tmp_path):
    text = "dy,dx,rotation\n0,0,0\n1,2,30\n"
    motion = load(tmp_path, text)
    assert_allclose(motion.degrees, [0, 30])
    assert_allclose(motion.shifts, [(0, 0), (1, 2)])
    with pytest.raises(sr.InputError, match="rotated"):
        load(tmp_path, text, None)


def test_names_stay_text_in_a_spreadsheet():
    text = table_text({"source": ["=1+1.fits", 'a,"b"'], "dy": [-1.5, 2]})
    assert list(csv.reader(text.splitlines()))[1:] == [["'=1+1.fits", "-1.5"], ['a,"b"', "2"]]
