import numpy as np
import pytest
from astropy.io import fits
from star_fields import SHIFTS, burst, render, sky_wcs

import napari_srhyper as sr
from napari_srhyper.plugin.dock.option_forms import OTHER_FILE


def brightest(layer, *plane):
    """The world (y, x) of the centroid of the brightest star."""
    image = np.nan_to_num(np.asarray(layer.data)[plane]) - 100
    places = np.indices(image.shape).reshape(2, -1).T
    world = np.array([layer.data_to_world((*plane, *place))[-2:] for place in places[[0, 1, -1]]])
    to_world = np.linalg.solve(np.c_[places[[0, 1, -1]], np.ones(3)], world)
    world = np.c_[places, np.ones(len(places))] @ to_world
    light = image.ravel() * (np.hypot(*(world - world[image.argmax()]).T) < 3)
    return light @ world / light.sum()


def test_a_movie_overlaps_and_stays_still(viewer, quick, press, tmp_path, answer):
    frames = quick.inputs.settings.frames
    viewer.add_image(burst(np.concatenate([SHIFTS, SHIFTS + 1.3])), scale=(2, 1, 1))
    assert frames.window_step.native.isHidden()
    frames.window_length.value, frames.window_step.value = "6", "3"
    assert not frames.window_step.native.isHidden()
    assert press() == ""
    movie = viewer.layers[-1]
    assert (movie.data.shape, movie.scale[0], movie.translate[0]) == ((3, 80, 96), 6, 5)
    assert np.corrcoef(movie.data[:, 8:-8, 8:-8].reshape(3, -1)).min() > 0.99

    frames.steady.value = False
    answer(tmp_path / "a.json")
    quick.options.save.click()
    quick.options.reset.click()
    assert frames.get_window() is None
    quick.options.load.click()
    assert frames.get_window() == sr.Window(6, 3, steady=False)


def test_a_chosen_grid_lies_over_its_source_and_is_saved(viewer, quick, press, tmp_path):
    (tmp_path / "night").mkdir()
    stars, noise = np.array([(12.3, 30.6), (28.1, 14.2), (25.5, 36.7)]), np.random.default_rng(0)
    for k, shift in enumerate(SHIFTS):
        frame = render(stars - shift, np.array([9e3, 4e3, 3e3]), (40, 48))
        header = sky_wcs((40, 48), 120, shift).to_header()
        fits.writeto(tmp_path / f"night/{k}.fits", frame + noise.normal(100, 1, (40, 48)), header)
    like = sky_wcs((101, 99), -15)
    like.wcs.cd = like.wcs.cd * 0.45
    fits.writeto(tmp_path / "like.fits", np.zeros((101, 99), "u1"), like.to_header())
    motion = quick.inputs.settings.motion
    assert motion.grid.native.isHidden()
    (source,) = viewer.open(tmp_path / "night", plugin="napari-srhyper")
    motion.grid.value = "north"
    assert press() == ""
    assert quick.folds["options"].heading.text() == "Options (2 changed)"
    assert brightest(viewer.layers[-1]) == pytest.approx(brightest(source, 0), abs=0.05)

    motion.grid.value = OTHER_FILE
    assert "Choose a file for 'Grid of'" in press()
    motion.grid_file.value = tmp_path / "like.fits"
    assert press() == ""
    assert brightest(viewer.layers[-1]) == pytest.approx(brightest(source, 0), abs=0.05)
    viewer.layers[-1].save(str(tmp_path / "out.fits"))
    saved = sr.read(tmp_path / "out.fits")
    assert saved.shape == (101, 99) and saved.pixel_size == pytest.approx((0.45, 0.45))
    viewer.reset_view()
    assert press(quick.preview.view) == ""

    viewer.layers.clear()
    viewer.add_image(burst())
    assert motion.grid.value is None
