"""Which pixels are outliers, from their scores and from their neighbours in the frame."""

import numpy as np

from napari_srhyper.model.compiled import kernel

#: The share of outliers that is expected of any frame, at least and at most.
RATES = (1e-5, 0.1)
#: Twice the logarithm of how many times more widely outliers are spread than noise.
OUTLIER_SPREAD = 12.0
#: The score that makes an outlier, beside 1 to 8 others in its frame. They come in tracks and
#: blobs, whose rims are faint, and which go on behind a star. With less at four, a straight
#: edge would grow row by row over the whole frame.
BESIDE_OUTLIERS = np.array([9, 6.5, 4, 2, 0, 0, 0, 0], np.float32)


def gross_scores(rates: np.ndarray) -> np.ndarray:
    """`(frame,)`: the score from which a pixel is likelier an outlier, at these prior `rates`."""
    rates = np.clip(rates, *RATES)
    return (2 * np.log((1 - rates) / rates) + OUTLIER_SPREAD).astype(np.float32)


def find_outliers(
    scores: tuple[np.ndarray, np.ndarray],
    sharpening: np.ndarray,
    valid: np.ndarray,
    alone: np.ndarray,
    suspect: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """`(frame, y, x)`: all outliers, and the gross ones that needed no neighbour.

    `scores` are against the image and the consensus. Beside an outlier, the second is multiplied
    by the `(y, x)` `sharpening`. `alone` is from `gross_scores`, and only the `suspect`
    `(frame, y)` rows can reach it.
    """
    outliers, gross = np.zeros((2, *valid.shape), bool)
    _flood(*scores, sharpening, valid, alone, suspect, outliers, gross)
    return outliers, gross


@kernel
def _flood(
    image: np.ndarray,
    consensus: np.ndarray,
    sharpening: np.ndarray,
    valid: np.ndarray,
    alone: np.ndarray,
    suspect: np.ndarray,
    outliers: np.ndarray,
    gross: np.ndarray,
) -> None:
    _, height, width = valid.shape
    waiting = np.empty(height * width, np.int32)
    for k in range(len(valid)):
        count = 0
        for y in range(height):
            for x in range(width if suspect[k, y] else 0):
                if max(image[k, y, x], consensus[k, y, x]) > alone[k]:
                    gross[k, y, x] = outliers[k, y, x] = True
                    waiting[count] = y * width + x
                    count += 1
        if not count:
            continue
        neighbours = np.zeros((height, width), np.uint8)
        while count:
            count -= 1
            row, column = divmod(waiting[count], width)
            for y in range(max(row - 1, 0), min(row + 2, height)):
                for x in range(max(column - 1, 0), min(column + 2, width)):
                    if valid[k, y, x] and not outliers[k, y, x]:
                        neighbours[y, x] += 1
                        score = max(image[k, y, x], consensus[k, y, x] * sharpening[y, x])
                        if score > BESIDE_OUTLIERS[neighbours[y, x] - 1]:
                            outliers[k, y, x], waiting[count] = True, y * width + x
                            count += 1
