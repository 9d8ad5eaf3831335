import numpy as np
import pytest
from star_fields import burst

import napari_srhyper as sr


@pytest.fixture(params=["at once", "lazily"])
def read(request, monkeypatch):
    """`read`, as it treats small files and as it treats large ones."""
    if request.param == "lazily":
        monkeypatch.setattr("napari_srhyper.io.read.EAGER_BYTES", 0)
        monkeypatch.setattr("napari_srhyper.io.tiff_reader.WHOLE_PAGE_VALUES", 0)
    return sr.read


@pytest.fixture
def counts():
    """Five frames that use the whole range of uint16."""
    return np.random.default_rng(0).integers(0, 2**16, (5, 20, 24), np.uint16)


@pytest.fixture(scope="session")
def result():
    return sr.reconstruct(burst(), method="sar")
