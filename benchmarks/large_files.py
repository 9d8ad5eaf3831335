"""Time and peak memory of the srhyper command, from disk to disk, on large and long stacks.

    python benchmarks/large_files.py [--case large] [--format fits] [--method sar]

It runs on Linux and macOS, and needs about 8 GB free in the temporary folder.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile
from astropy.io import fits
from scipy import ndimage

import napari_srhyper as sr

#: Frames, and pixels a side. The raw frames are of a grey scene, with 24 megapixels.
CASES = {
    "warm-up": (8, 256),
    "short": (200, 256),
    "long": (2000, 256),
    "large": (8, 8192),
    "raw": (30, 4900),
}
PERIOD = 509  # the scene repeats, so that making it takes little time or memory
FINE = 4
NOISE = 20


def make_scene() -> np.ndarray:
    """One period of a texture, on a grid `FINE` times finer than the frames."""
    white = np.random.default_rng(0).normal(size=(PERIOD * FINE,) * 2)
    scene = sum(width * ndimage.gaussian_filter(white, width, mode="wrap") for width in (2, 6, 18))
    return (10_000 + 1000 * scene / scene.std()).astype(np.float32)


def binned(scene: np.ndarray, size: int) -> np.ndarray:
    return scene.reshape(len(scene) // size, size, -1, size).mean((1, 3))


def write_frames(folder: Path, scene: np.ndarray, count: int, side: int, kind: str) -> None:
    rng = np.random.default_rng(1)
    phases = {}
    wrapped = np.arange(side)
    for k in range(count):
        whole, phase = np.divmod(rng.integers(-8, 9, 2) * (k > 0), FINE)
        if tuple(phase) not in phases:
            phases[tuple(phase)] = binned(np.roll(scene, -phase, (0, 1)), FINE)
        frame = phases[tuple(phase)][np.ix_(*((wrapped + n) % PERIOD for n in whole))]
        frame += NOISE * rng.standard_normal(frame.shape, np.float32)
        save = fits.writeto if kind == "fits" else tifffile.imwrite
        save(folder / f"frame{k}.{kind}", frame.round().astype(np.uint16))


def measure(command: list[str]) -> tuple[float, float]:
    """Seconds, and the peak resident memory in GB."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start, usage.ru_maxrss * unit / 1e9


def error_of(output: Path, scene: np.ndarray) -> float:
    """The RMS error of the result's last corner, in counts."""
    image, truth = sr.read(output).data, binned(scene, FINE // 2)
    image = image if image.ndim == 2 else image[1]  # green
    corner = slice(len(image) - 400, len(image) - 16)
    places = np.arange(len(image))[corner] % len(truth)
    return float(
        np.sqrt(np.mean((np.asarray(image[corner, corner]) - truth[places][:, places]) ** 2))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", choices=list(CASES)[1:], action="append")
    parser.add_argument("--format", choices=("tif", "fits"), default="tif")
    parser.add_argument("--method", default="adaptive")
    options = parser.parse_args()
    scene = make_scene()
    print(f"Factor 2, unknown shifts, {options.method}, noise {NOISE}, {os.cpu_count()} cores")
    print(f"{'frames':>20} {'seconds':>8} {'peak GB':>8} {'RMS error':>10}")
    for name in ("warm-up", *(options.case or list(CASES)[1:])):
        count, side = CASES[name]
        with tempfile.TemporaryDirectory() as folder:
            frames, output = Path(folder, "frames"), Path(folder, f"result.{options.format}")
            frames.mkdir()
            write_frames(frames, scene, count, side, options.format)
            command = [sys.executable, "-m", "napari_srhyper.cli", str(frames), "-o", str(output)]
            mosaic = ["--mosaic", "RGGB"] * (name == "raw")
            seconds, peak = measure([*command, "--method", options.method, *mosaic])
            if name != "warm-up":  # which compiles the solver
                size = f"{count} x {side} x {side}"
                print(f"{size:>20} {seconds:8.1f} {peak:8.2f} {error_of(output, scene):10.1f}")


if __name__ == "__main__":
    main()
