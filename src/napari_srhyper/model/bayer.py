"""The 2 x 2 colour filter patterns of raw frames."""

#: The colours of pixels (0, 0), (0, 1), (1, 0) and (1, 1).
MOSAICS = ("RGGB", "BGGR", "GRBG", "GBRG")
#: The `mosaic` setting for frames that are to be taken as they are, whatever they look like.
NO_MOSAIC = "none"
#: The four places in a pattern, as (row, column).
PHASES = ((0, 0), (0, 1), (1, 0), (1, 1))


def mosaic_from(mosaic: str, row: int, column: int) -> str:
    """The pattern of the part of a frame that starts at pixel (`row`, `column`)."""
    return "".join(mosaic[2 * ((row + y) % 2) + (column + x) % 2] for y, x in PHASES)


def colour_numbers(mosaic: str) -> list[int]:
    """For each of `PHASES`: 0 for red, 1 for green, 2 for blue."""
    return ["RGB".index(colour) for colour in mosaic]
