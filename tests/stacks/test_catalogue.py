"""The manual's way from dithered FITS files to a catalogue."""

import re
from pathlib import Path

import numpy as np
import pytest
from dithers import distorted_dither

PAGE = Path(__file__).parents[2] / "docs" / "astronomy.md"


def test_the_catalogue_has_true_fluxes_over_eight_magnitudes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stars, fluxes = distorted_dither("exposures")
    (code,) = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    exec(code, made := {})
    catalogue, result = made["catalogue"], made["result"]
    assert not result.warnings
    assert (result.first.coverage == 0).mean() > 0.3  # the corners of the turned field

    nearest, distances, _ = stars.match_to_catalog_sky(catalogue["sky_center"])
    y, x = np.round(result.wcs.world_to_pixel(stars)[::-1]).astype(int)
    covered = np.array(
        [
            made["coverage"][a - 8 : a + 9, b - 8 : b + 9].mean() > 3.2
            for a, b in zip(y, x, strict=True)
        ]
    )
    assert covered.sum() > 100
    assert distances.arcsec[covered].max() < 1
    assert np.median(distances.arcsec[covered]) < 0.1
    assert np.sum(catalogue["sky_center"].match_to_catalog_sky(stars)[1].arcsec > 2) <= 8
    measured, errors = (np.array(catalogue[name])[nearest] for name in ("flux", "flux_err"))
    for flux in np.unique(fluxes):
        own = covered & (fluxes == flux)
        chance = 3 * 1.25 * np.median(errors[own]) / np.sqrt(own.sum())  # of a median
        assert np.median(measured[own]) == pytest.approx(flux, abs=0.01 * flux + chance)
    faint = covered & (fluxes < 2e4)
    assert np.median(abs(measured - fluxes)[faint] / errors[faint]) == pytest.approx(0.67, rel=0.25)
