import gc
import weakref

import numpy as np
import pytest
from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QApplication
from star_fields import burst


@pytest.mark.parametrize("channels", [1, 2])
def test_a_replaced_run_leaves_no_images_layers_or_widgets(viewer, quick, press, channels):
    frames = np.array([burst(seed=seed) for seed in range(channels)])
    viewer.add_image(frames, channel_axis=0)
    viewer.layers.select_all()
    quick.inputs.source.value = max(quick.inputs.source.choices, key=lambda s: len(s.layers))
    watched, widgets = [], []
    for _ in range(3):
        assert press() == ""
        assert len(quick.results.run.result.planes) == channels
        made = [quick.results.run.result.first.image, *viewer.layers[channels:]]
        watched.append(list(map(weakref.ref, made)))
        del made
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        gc.collect()
        widgets.append(len(QApplication.allWidgets()))
    assert [ref() for refs in watched[:-1] for ref in refs if ref() is not None] == []
    assert widgets[2] <= widgets[1]
