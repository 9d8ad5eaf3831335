"""Find every frame's position to a fraction of a pixel, as a start for the joint fit.

A sample of the frames is aligned among itself (`sample`), if need be apart from what the camera
adds (`layers`). All other frames are then read once, and matched to its template (`matching`).
"""

from dataclasses import dataclass

import numpy as np

from napari_srhyper.data.filters import spaced
from napari_srhyper.data.frames import Frames
from napari_srhyper.errors import InputError
from napari_srhyper.infer.alignment.layers import aligned_on_the_scene
from napari_srhyper.infer.alignment.matching import BEYOND_CHANCE
from napari_srhyper.infer.alignment.sample import Sample
from napari_srhyper.infer.alignment.views import Views
from napari_srhyper.model.compiled import in_parts
from napari_srhyper.model.motion import Motion

SMALLEST_SIDE = 8
#: The sample holds about this many binned pixels, within these numbers of frames.
SAMPLE_PIXELS, SAMPLE_FRAMES = 2**16, (12, 48)
#: Above this share of scene in its variance, a frame that matches nothing shows something else.
STRUCTURED = 0.6


@dataclass(frozen=True)
class Alignment:
    motion: Motion
    #: False for a frame that shows something else, or for all if there is too little detail.
    matched: np.ndarray


def align(frames: Frames, indices: np.ndarray, start: Motion, turning: bool) -> Alignment:
    """Positions on the grid of `start`, which is also the prior on them.

    Frames that `start` puts out of the others' reach keep their positions, and count as matched.
    With `turning`, frames may also be turned by any angle, zoomed and sheared.
    """
    count, views = len(indices), Views(frames, indices, start)
    unaligned = Alignment(start, np.zeros(count, bool))
    if count == 1 or min(frames.shape) < SMALLEST_SIDE:
        return unaligned
    chosen = spaced(count, int(np.clip(SAMPLE_PIXELS // views.shape.prod(), *SAMPLE_FRAMES)))
    sample = aligned_on_the_scene(views, chosen.tolist(), turning)
    if len(sample.matches) == 1:
        return Alignment(start, np.ones(count, bool))
    if not sample.is_aligned:
        _refuse_different_scenes(views, sample)
        return unaligned
    matches = {sample.views[k].number: match for k, match in sample.matches.items()}
    rest = np.setdiff1d(np.arange(count), chosen).tolist()

    def locate(part: slice) -> None:
        for view in filter(sample.reaches, views.of(rest[part])):
            matches[view.number] = sample.locate(view)

    pixels = int(np.prod(frames.shape))
    huge = pixels > 4096**2  # one at a time, for memory's sake
    in_parts(locate, len(rest), smallest=1 + (len(rest) if huge else 2**18 // pixels))
    found = {k: match.affine for k, match in matches.items() if sample.shows_scene(match)}
    matched = np.array([k in found or k not in matches for k in range(count)])
    return Alignment(views.motion(found, sample.views[sample.anchor].number), matched)


def _refuse_different_scenes(views: Views, sample: Sample) -> None:
    """Raise if the frames hold so much detail that one scene would surely have been found."""
    structure = views.structure(sample.views[sample.anchor])
    samples = np.median([match.samples for match in sample.matches.values()])
    if structure > STRUCTURED and samples * structure**2 / 2 > 2 * BEYOND_CHANCE:
        alike = max(sum(match.is_sure for match in sample.matches.values()), 1)
        raise InputError(
            f"Only {alike} of the {len(sample.matches)} frames that were "
            "compared show the same scene. Check that the frame axis is right and that the "
            "frames overlap; otherwise give their positions."
        )
