"""Time and peak memory of the srhyper command on a SER video, and on one ten times as long.

    python benchmarks/video.py [--frames 5000]

It runs on Linux and macOS, and needs 3 GB free in the temporary folder.
"""

import argparse
import struct
import sys
import tempfile
from pathlib import Path

import numpy as np
from large_files import FINE, NOISE, PERIOD, binned, error_of, make_scene, measure

SIDE = 512


def write_video(path: Path, scene: np.ndarray, count: int) -> None:
    rng = np.random.default_rng(1)
    phases = {
        p: binned(np.roll(scene, np.negative(p), (0, 1)), FINE) for p in np.ndindex(FINE, FINE)
    }
    with path.open("wb") as file:
        file.write(struct.pack("<14s4x6i136x", b"LUCAM-RECORDER", 0, 0, SIDE, SIDE, 16, count))
        for k in range(count):
            whole, phase = np.divmod(rng.integers(-8, 9, 2) * (k > 0), FINE)
            frame = phases[tuple(phase)][np.ix_(*((np.arange(SIDE) + n) % PERIOD for n in whole))]
            frame += NOISE * rng.standard_normal(frame.shape, np.float32)
            file.write(frame.round().astype("<u2").tobytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=5000)
    longest, scene = parser.parse_args().frames, make_scene()
    print(f"{'frames':>8} {'seconds':>8} {'peak GB':>8} {'RMS error':>10}")
    for count in (longest // 10, longest):
        with tempfile.TemporaryDirectory() as folder:
            video, output = Path(folder, "video.ser"), Path(folder, "result.tif")
            write_video(video, scene, count)
            command = [sys.executable, "-m", "napari_srhyper.cli", str(video), "-o", str(output)]
            seconds, peak = measure(command)
            print(
                f"{count:8} {seconds:8.1f} {peak:8.2f} {error_of(output, scene):10.1f}", flush=True
            )


if __name__ == "__main__":
    main()
