import numpy as np
import pytest
import tifffile
from astropy.io import fits
from skimage import data
from star_fields import render

from napari_srhyper.plugin.reader import read_layers

SHAPE, SKY, NOISE = (128, 128), 1000, 10
RNG = np.random.default_rng(0)
STARS = render(RNG.uniform(0, 128, (40, 2)), np.geomspace(300, 1e6, 40), SHAPE)
DISC = 5000.0 * (np.hypot(*(np.indices(SHAPE) - 64)) < 12)


def exposed(scene):
    return (scene + RNG.normal(SKY, NOISE, (3, *SHAPE))).astype("f4")


def look(path):
    ((_, options, _),) = read_layers(str(path))
    return *options["contrast_limits"], options["gamma"]


def test_a_star_of_five_sigma_stands_out_beside_bright_ones(tmp_path):
    frames = exposed(STARS)
    frames[:, :9] = np.nan
    fits.writeto(tmp_path / "a.fits", frames)
    black, white, gamma = look(tmp_path / "a.fits")
    sky, star = ((SKY + np.array([0, 5 * NOISE]) - black) / (white - black)) ** gamma
    assert 0.1 < sky < 0.2 and star > sky + 0.1


@pytest.mark.parametrize(
    ("image", "metadata"),
    [
        (exposed(DISC), {}),
        (data.camera(), {}),
        (exposed(STARS), {"PhysicalSizeX": 0.3, "PhysicalSizeY": 0.3}),
    ],
    ids=["planet", "photograph", "beads"],
)
def test_other_scenes_are_shown_linearly_up_to_their_highlights(tmp_path, image, metadata):
    axes = {"axes": "TYX"[-image.ndim :]}
    tifffile.imwrite(tmp_path / "a.ome.tif", image, metadata=axes | metadata)
    black, white, gamma = look(tmp_path / "a.ome.tif")
    assert gamma == 1 and ((image < black) | (image > white)).mean() < 0.003
