import numpy as np
import pytest

import napari_srhyper as sr
from napari_srhyper import papers


@pytest.mark.parametrize("radius", [0, 5])
def test_the_experiments_come_near_the_printed_gains(radius):
    for snr, printed in zip(papers.SNRS, papers.TABLE_2[radius]["Proposed, dB"], strict=True):
        e = papers.simulate(radius, snr)
        result = sr.reconstruct(e.frames, 4, psf=e.psf, shifts="grid", method="published")
        assert sr.snr_improvement(e.truth, result.g_sum, result.image) == pytest.approx(
            printed, abs=0.75
        )
        np.testing.assert_allclose(result.noise_variance, e.noise_variances, rtol=0.16)
        np.testing.assert_allclose(result.g_sum[1::4, 2::4], e.frames[6], atol=1e-3)
        np.testing.assert_allclose(result.zero_order_hold, np.kron(e.frames[0], np.ones((4, 4))))


def test_the_command_prints_every_table(capsys):
    papers.main()
    printed = capsys.readouterr().out
    assert [printed.count(word) for word in ("Table 1", "Table 2", "Table 3", "Bilinear")] == [
        2
    ] * 4
