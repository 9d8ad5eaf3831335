"""Print the tables of docs/benchmarks.md: `python benchmarks/run.py [PART...]`.

It needs the `benchmarks` extra, and takes about ten minutes on two cores.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial

import numpy as np
import peers
from common import (
    bent_dither,
    header,
    large_burst,
    raw_frames,
    rippled,
    row,
    scenes,
    seconds,
    simulate,
)

import napari_srhyper as sr

#: Factor, frames, PSF FWHM and SNR in dB.
CAMERAS = [(2, 8, 0.8, 30), (3, 12, 0.7, 20), (4, 24, 0.7, 35)]


def quality():
    header(
        "Scene", "Adaptive", "SAR", "Drizzle", "Automatic", "Tuned", "Gain over tuned", "95% band"
    )
    rows = []
    for name, scene in scenes().items():
        scores = []
        for seed, camera in enumerate(CAMERAS):
            burst = simulate(scene, *camera, seed=seed)
            ours, (drizzled, deconvolved) = burst.run(uncertainty=True), peers.tuned(burst)
            automatic = [peers.drizzle_and_wiener(burst, burst.shifts, p) for p in (0.7, 1.0)]
            groups = [ours], [burst.run(method="sar")], drizzled, automatic, deconvolved + drizzled
            best = [max(map(burst.psnr, images)) for images in groups]
            held = np.mean(abs(ours.image - burst.truth) < 1.96 * ours.uncertainty)
            scores.append([*best, best[0] - best[-1], 100 * held])
        rows.append(np.mean(scores, axis=0))
        row(name, *(f"{value:.1f}" for value in rows[-1]))
    for name, part in (
        ("Mean of the photographs", rows[:-2]),
        ("Mean of the simulated", rows[-2:]),
    ):
        row(name, *(f"{value:.1f}" for value in np.mean(part, axis=0)))


def speed():
    header("Factor, frames", "SAR", "Drizzle", "Ratio", "Default", "Pipeline", "Ratio")
    for factor, count, *shape in [
        (4, 16, 64, 64),
        (2, 8, 1021, 1034),
        (4, 16, 512, 512),
        (3, 60, 250, 300),
        (2, 1000, 128, 128),
    ]:
        b = large_burst(factor, count, shape)
        sar = seconds(partial(b.run, shifts=b.shifts, method="sar"))
        drizzle = seconds(partial(peers.drizzle, b.frames, b.shifts, factor))
        default = seconds(b.run)
        pipeline = seconds(lambda b=b: peers.drizzle_and_wiener(b, peers.register(b.frames)))
        case = f"{factor}, {count} of {shape[0]} x {shape[1]}"
        row(case, sar, drizzle, drizzle / sar, default, pipeline, pipeline / default)


def features():
    shape, count, rng = (409, 431), 12, np.random.default_rng(0)
    plain = large_burst(2, count, shape)
    widths = rng.uniform(0.7, 1.2, count)
    turned = large_burst(2, count, shape, degrees=np.linspace(0, 2, count))
    seeing = large_burst(2, count, shape, fwhm=widths)
    spoiled = plain.frames + 1000 * (rng.random(plain.frames.shape) < 0.002)
    pattern = rng.normal(0, 2 * plain.noise, shape).astype("f4")
    rows = rng.normal(0, 3 * plain.noise, (count, shape[0], 1)).astype("f4")
    ripples = rippled(plain.frames)
    hard = large_burst(2, count, shape, fwhm=widths, degrees=np.linspace(0, 2, count))
    cases = {
        "A pattern on the sensor": partial(plain.run, plain.frames + pattern),
        "Row noise": partial(plain.run, plain.frames + rows),
        "Local motion": partial(plain.run, ripples),
        "Rotation": turned.run,
        "A PSF per frame, given": partial(seeing.run, psf=[sr.GaussianPSF(w) for w in widths]),
        "Blur per frame, estimated": seeing.run,
        "Rotation, blur, pattern and local motion together": partial(
            hard.run, rippled(hard.frames) + pattern
        ),
        "Masks and outliers": partial(plain.run, spoiled, mask=rng.random(spoiled.shape) < 0.02),
        "Uncertainty": partial(plain.run, uncertainty=True),
        "Resolution": partial(plain.run, resolution=True),
    }
    header("Time over the plain run", "Adaptive", "SAR")
    base = {method: seconds(partial(plain.run, method=method)) for method in ("adaptive", "sar")}
    for name, run in cases.items():
        row(name, *(seconds(partial(run, method=method)) / base[method] for method in base))


def recipes():
    def compare(name, ours, theirs):
        ours, theirs = seconds(ours), seconds(theirs)
        row(name, ours, theirs, theirs / ours)

    header("Frames, at factor 2", "Ours", "The usual recipe", "Ratio")
    plain = large_burst(2, 12, (409, 431))
    ripples = rippled(plain.frames)
    compare(
        "Local motion, 12 of 409 x 431",
        partial(plain.run, ripples),
        partial(peers.flow_and_drizzle, ripples, 2),
    )
    frames, motion, moves, read_noise = bent_dither(2048)
    compare(
        "`linear`, 4 of 2048 x 2048",
        partial(sr.reconstruct, frames, method="linear", shifts=motion),
        partial(peers.astrodrizzle, frames, moves, read_noise),
    )
    raw = raw_frames(12, (700, 900))
    compare(
        "Raw colour, 12 of 700 x 900",
        partial(sr.reconstruct_stack, sr.Stack(raw, "TYX"), 2, mosaic="RGGB"),
        partial(peers.demosaic_and_drizzle, raw, 2),
    )


def scaling():
    header("Factor, frames", "Seconds", "ns per output pixel", "Memory over input and output")
    cases = [(f, 16, 1200 // f + 1) for f in (2, 3, 4, 6, 8)]
    for factor, count, side in [*cases, (2, 8, 401), (2, 8, 1269), (2, 40, 211), (2, 400, 211)]:
        burst = large_burst(factor, count, (side, side))
        spent, pixels = seconds(burst.run), (factor * side) ** 2
        tracemalloc.start()
        burst.run()
        memory = tracemalloc.get_traced_memory()[1] / (burst.frames.nbytes + 4 * pixels)
        tracemalloc.stop()
        row(f"{factor}, {count} of {side} x {side}", spent, round(spent / pixels * 1e9), memory)


def start_up():
    first_call = (
        "import time, napari_srhyper as sr; from napari_srhyper.plugin.samples import star_field;"
        "frames = star_field()[0][0]; start = time.perf_counter(); sr.reconstruct(frames, 3);"
        "print(time.perf_counter() - start)"
    )
    header("Waiting for", "Seconds")
    with tempfile.TemporaryDirectory() as folder:
        fresh = os.environ | {"NUMBA_CACHE_DIR": folder}
        for name in ("The first result after installing", "The first result in a later process"):
            row(name, float(subprocess.check_output([sys.executable, "-c", first_call], env=fresh)))
        command = [sys.executable, "-m", "napari_srhyper.cli"]
        row("`srhyper --help`", seconds(partial(subprocess.check_output, [*command, "--help"])))


PARTS = {part.__name__: part for part in (quality, speed, features, recipes, scaling, start_up)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    for name in parser.parse_args().parts or PARTS:
        PARTS[name]()
