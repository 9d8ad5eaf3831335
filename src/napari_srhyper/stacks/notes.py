"""What the user should know of a stack's run as a whole."""

import numpy as np

from napari_srhyper.model.motion import Motion
from napari_srhyper.notes import Routine
from napari_srhyper.pipeline.result import Result
from napari_srhyper.stacks.layout import Index, Layout
from napari_srhyper.stacks.result import StackResult

#: How many planes a note names.
MOST_LISTED = 3
#: In input pixels: two sound fits of the same frames never place them further apart than this.
REFIT_AGREES = 0.5


def run_notes(result: StackResult, leaders: list[Index], unmatched: list[Index]) -> tuple[str, ...]:
    """`leaders` gave their motion to other planes, and `unmatched` could not be steadied."""
    layout, notes = result.layout, list(result.run_notes)
    if layout.stack.axes[layout.frame_axis] == "Q" and layout.frame_count == 3:
        notes.append("The three images were taken as frames. Check that they are not colours.")
    if layout.focus:
        most = max(np.ptp(drift) for drift in layout.focus.values())
        notes.append(
            Routine(
                f"The focus drifts over {most:.1f} planes, so each frame was read at the reference "
                "frame's depths. The end planes leave out the frames that drifted past them."
            )
        )
    if leaders:
        names = _listed(layout, leaders)
        notes.append(Routine(f"The channels and planes share the motion of the clearest: {names}."))
    if unmatched:
        names = _listed(layout, unmatched)
        notes.append(f"The movie may jump where an image matches no earlier one: {names}.")
    planes = result.planes.items()
    if layout.is_steady and (unsure := [i for i, p in planes if _disagrees_with_draft(p)]):
        notes.append(
            "Two fits of the same frames disagree on their positions, so do not trust these "
            f"images: {_listed(layout, unsure)}. Try a longer window."
        )
    if layout.is_steady and result.settings.extent == "reference" and (gone := _drifted(result)):
        notes.append(
            f"The field has drifted half off the movie's grid: {_listed(layout, gone)}. To see all "
            "of it, choose the union as the extent, or do not steady the movie."
        )
    if spare := (layout.frame_count - layout.length) % layout.step:
        notes.append(f"The last {spare} of the frames do not fill a window, and were not used.")
    if layout.stack.has_wcs and result.wcs is None:
        notes.append("The result has no WCS, since no one frame's WCS describes its grid.")
    return tuple(notes)


def _disagrees_with_draft(plane: Result) -> bool:
    """Whether a window's frames ended far from where its draft, which they started from, lay."""
    if not isinstance(draft := plane.settings.shifts, Motion):
        return False
    moves = abs(plane.shifts - draft.shifts)[plane.used]
    return bool(np.median(moves.max(1)) > REFIT_AGREES)


def _drifted(result: StackResult) -> list[Index]:
    """The planes whose reference frame lies more than half a frame from the first plane's."""
    first, half = result.first, np.divide(result.source.frame_shape, 2)
    return [
        index
        for index, plane in result.planes.items()
        if (abs(plane.shifts[plane.reference] - first.shifts[first.reference]) > half).any()
    ]


def _listed(layout: Layout, indices: list[Index]) -> str:
    more = f" and {len(indices) - MOST_LISTED} more" if len(indices) > MOST_LISTED else ""
    return "; ".join(map(layout.describe, indices[:MOST_LISTED])) + more
