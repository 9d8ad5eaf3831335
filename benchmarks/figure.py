"""Draw docs/images/comparison.png: one frame, drizzle and this method, beside the truth."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import peers
from common import filaments, simulate, star_field
from matplotlib.colors import PowerNorm

FACTOR, COUNT = 3, 16
CROP = np.s_[40:160, 40:160]
SCENES = {"Microscopy": (filaments(), 0.7), "Astronomy": (star_field() + star_field(seed=8), 0.4)}


def main():
    figure, rows = plt.subplots(2, 4, figsize=(10, 5.4), layout="constrained")
    for axes, (name, (scene, gamma)) in zip(rows, SCENES.items(), strict=True):
        burst = simulate(scene, FACTOR, COUNT, fwhm=0.8, snr=28)
        result = burst.run()
        images = {
            "One frame": result.zero_order_hold,
            "Drizzle": peers.drizzle(burst.frames, burst.shifts, FACTOR),
            "napari-srhyper": result.image,
            "Truth": burst.truth,
        }
        norm = PowerNorm(
            gamma, 0.8 * scene.min(), np.percentile(burst.truth[CROP], 99.9), clip=True
        )
        for panel, (title, image) in zip(axes, images.items(), strict=True):
            panel.imshow(image[CROP], cmap="gray", norm=norm, interpolation="nearest")
            score = "" if image is burst.truth else f", {burst.psnr(image):.1f} dB"
            panel.set(title=title + score, xticks=[], yticks=[])
        axes[0].set_ylabel(name)
    figure.savefig(Path(__file__).resolve().parents[1] / "docs/images/comparison.png", dpi=100)


if __name__ == "__main__":
    main()
