"""The 2 x 2 colour filter patterns of raw frames."""

#: The colours of pixels (0, 0), (0, 1), (1, 0) and (1, 1).
MOSAICS = ("RGGB", "BGGR", "GRBG", "GBRG")


def mosaic_from(mosaic: str, row: int, column: int) -> str:
    """The pattern of the part of a frame that starts at pixel (`row`, `column`)."""
    return "".join(mosaic[2 * ((row + y) % 2) + (column + x) % 2] for y in (0, 1) for x in (0, 1))
