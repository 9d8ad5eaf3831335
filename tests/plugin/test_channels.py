"""Channels, positions and raw colour in the viewer, and batches from the dock."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
import yaml
from napari.components import ViewerModel
from napari.layers._source import layer_source
from spot_bursts import burst
from videos import save_ser, save_video

import napari_srhyper as sr
from napari_srhyper.io.files import READ_SUFFIXES
from napari_srhyper.plugin.dock import psf_form
from napari_srhyper.plugin.layers.layer_stack import empty_stack
from napari_srhyper.plugin.layers.preview import Region, cropped
from napari_srhyper.plugin.layers.sources import sources_in

PLUGIN = "napari-srhyper"
FRAMES = burst().frames


def save_well(path, pixel=0.4, wavelengths=(460, 610)):
    channels = {"Name": ["DAPI", "actin"], "EmissionWavelength": list(wavelengths)}
    metadata = {"axes": "TCYX", "PhysicalSizeX": pixel, "Channel": channels}
    tifffile.imwrite(path, np.stack([FRAMES, FRAMES / 2], axis=1), metadata=metadata)
    return path


def shown(viewer):
    return [
        (layer.name.split(",")[0], layer.colormap.name) for layer in viewer.layers if layer.visible
    ]


@pytest.fixture
def well(viewer, quick, press, tmp_path):
    """The dock after a run on two channels, with the PSF of their microscope."""
    viewer.open(save_well(tmp_path / "A01.ome.tif"), plugin=PLUGIN)
    form = quick.inputs.settings.psf
    form.kind.value, form.aperture.value = psf_form.MICROSCOPE, "0.8"
    assert press() == ""
    return quick


def test_two_channels_add_two_layers_each_with_its_psf_and_colour(viewer, well, press, tmp_path):
    def widths():
        return [
            plane.psf.fwhm * 0.8 * 400 / 0.5145 for plane in well.results.run.result.planes.values()
        ]

    assert shown(viewer)[2:] == [("reconstruction: DAPI", "blue"), ("reconstruction: actin", "red")]
    assert len(viewer.layers) == 4
    assert widths() == pytest.approx([460, 610], rel=1e-3)
    well.inputs.settings.psf.wavelength.value = "450, 700"
    viewer.layers[0].colormap = "cyan"
    assert press() == ""
    assert widths() == pytest.approx([450, 700], rel=1e-3)
    well.inputs.put(well.results.run.request.choices)
    well.inputs.settings.psf.aperture.value = "0.9"
    assert well.inputs.get().settings.psf == sr.MicroscopePSF(0.9, (450, 700), 0.4)

    viewer.layers[-1].save(str(tmp_path / "result.ome.zarr"))
    again = ViewerModel().open(tmp_path / "result.ome.zarr", plugin=PLUGIN)
    assert [layer.colormap.name for layer in again] == ["cyan", "red"]
    well.results.layers.boxes["g-sum"].value = True
    assert shown(viewer)[4:] == [("g-sum: DAPI", "cyan"), ("g-sum: actin", "red")]


def test_comparisons_show_all_channels_and_leave_no_layer(viewer, well):
    compare, before = well.results.compare, list(viewer.layers)
    held = [("aligned mean: DAPI", "blue"), ("aligned mean: actin", "red")]
    made = [("reconstruction: DAPI", "blue"), ("reconstruction: actin", "red")]
    compare.side_by_side.click()
    assert shown(viewer) == held + made
    tiles = [viewer.canvas.grid.position(i, viewer.layers) for i in range(4)]
    assert tiles[0] == tiles[1] != tiles[2] == tiles[3]
    viewer.layers[3].contrast_limits = (0, 77)
    assert [layer.contrast_limits == [0, 77] for layer in viewer.layers[:2]] == [False, True]
    compare.split.click()
    assert (shown(viewer), len(viewer.layers)) == (made + held, 6)
    assert [layer.blending for layer in viewer.layers if layer.visible] == [
        "translucent",
        "additive",
    ] * 2
    compare.blink.click()
    for expected in (held, made):
        compare.comparison.swap()
        assert shown(viewer) == expected
    compare.blink.click()
    assert list(viewer.layers) == before


def test_layers_of_other_readers_group_into_channels():
    viewer = ViewerModel()
    with layer_source(path="plate.czi", reader_plugin="another"):
        for scene in ("A1", "A2"):
            for dye, colormap in (("DAPI", "blue"), ("GFP", "green")):
                viewer.add_image(FRAMES, name=f"plate :: {scene} :: {dye}", colormap=colormap)
    viewer.add_image(np.stack([FRAMES] * 2), channel_axis=0, name=["a", "b"])
    viewer.add_image(FRAMES, name="unrelated", colormap="red")
    groups = [source for source in sources_in(viewer, ()) if source.is_channels]
    stacks = list(map(empty_stack, groups))
    assert [stack.channel_names for stack in stacks] == [("DAPI", "GFP")] * 2 + [("a", "b")]
    assert stacks[0].channel_colours == ("#0000ff", "#00ff00")


def test_colours_reopen_as_themselves(tmp_path):
    rgb = np.stack([FRAMES, FRAMES / 2, FRAMES / 3], axis=-1)
    result = sr.reconstruct_stack(sr.Stack(rgb, "TYXS"), method="sar")
    for name in ("a.ome.tif", "a.fits"):
        sr.write(tmp_path / name, result)
        layers = ViewerModel().open(tmp_path / name, plugin=PLUGIN)
        assert [layer.colormap.name for layer in layers] == ["red", "green", "blue"]


def test_series_that_differ_open_as_layers_with_their_own_scale(viewer, quick, press, tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        for size in (0.6, 0.3):
            tiff.write(FRAMES, metadata={"axes": "TYX", "PhysicalSizeX": size})
    layers = viewer.open(tmp_path / "a.ome.tif", plugin=PLUGIN)
    assert [layer.scale[-1] for layer in layers] == [0.6, 0.3]
    assert press() == ""
    assert viewer.layers[-1].scale == pytest.approx([0.15, 0.15])


def test_an_empty_first_plane_sets_neither_contrast_nor_summary(viewer, quick, press, tmp_path):
    planes = np.stack([np.random.default_rng(0).normal(100, 1, FRAMES.shape), FRAMES], axis=1)
    tifffile.imwrite(tmp_path / "a.ome.tif", planes, metadata={"axes": "TZYX"})
    (layer,) = viewer.open(tmp_path / "a.ome.tif", plugin=PLUGIN)
    assert layer.contrast_limits[1] > 500
    assert press() == ""
    assert quick.results.summary.text().startswith("Plane 1: Used 8 of 8")


def test_the_details_are_those_of_the_well_in_view(viewer, quick, press, tmp_path):
    for name in ("A01", "B01"):
        tifffile.imwrite(tmp_path / f"{name}.ome.tif", FRAMES, metadata={"axes": "TYX"})
    viewer.open(tmp_path, plugin=PLUGIN)
    assert press() == ""
    for step, name in ((1, "B01"), (0, "A01")):
        viewer.dims.set_current_step(0, step)
        assert quick.results.summary.text().startswith(f"Position {name}:")


def test_a_video_opens_and_a_mosaic_follows_the_pixels(viewer, quick, press, tmp_path):
    frames = (FRAMES / 5).astype(np.uint8)
    (video,) = viewer.open(save_video(tmp_path / "a.avi", frames, "ffv1", "gray"), plugin=PLUGIN)
    assert np.array_equal(video.data, frames)
    (layer,) = viewer.open(save_ser(tmp_path / "a.ser", frames, colour=8), plugin=PLUGIN)
    request = quick.inputs.request()
    assert request.load().mosaic == "RGGB"
    region = Region(slice(3, 30), slice(4, 30), (0,))
    assert cropped(request.load(), request.choices, region)[0].mosaic == "GBRG"
    layer.data = layer.data[:, 1:]
    changed = quick.inputs.request().load()
    assert changed.mosaic is None and "Bayer pattern" in changed.notes[0]


def test_a_batch_takes_each_file_s_own_optics_and_names_what_failed(viewer, well, press, tmp_path):
    save_well(tmp_path / "A02.ome.tif", 0.2, (500, 650))
    (tmp_path / "A03.ome.tif").write_bytes(b"")
    well.batch.source.value = tmp_path
    status = press(well.batch.run)
    assert status.startswith("2 of 3 results") and "A03.ome.tif: The file is empty" in status
    psf = sr.MicroscopePSF(0.8, (500, 650), 0.2)
    alone = sr.reconstruct_stack(sr.read(tmp_path / "A02.ome.tif"), method="sar", psf=psf)
    saved = sr.read(tmp_path / "super-resolved" / "A02.ome.tif")
    np.testing.assert_allclose(saved.data, alone.image, rtol=1e-4)
    viewer.add_image(FRAMES[0], name="dark")
    well.inputs.settings.frames.companions["dark"].value = viewer.layers["dark"]
    assert "cannot use the layer 'dark'" in press(well.batch.run)


def test_napari_offers_the_reader_for_every_format():
    manifest = yaml.safe_load((Path(sr.__file__).parent / "napari.yaml").read_text())
    patterns = manifest["contributions"]["readers"][0]["filename_patterns"]
    assert set(patterns) == {f"*{end}" for ends in READ_SUFFIXES.values() for end in ends}
