"""When an exposure began and ended, and the times of an image that is made of several."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from napari_srhyper.io.units import TIMES, convert

Cards = Mapping[str, Any]
#: The cards that `exposure_times` reads.
TIME_CARDS = (
    *("DATE-BEG", "DATE-OBS", "TIME-OBS", "MJD-BEG", "MJD-OBS", "EXPSTART", "UTSTART", "UT"),
    *("DATE-END", "MJD-END", "EXPEND", "TIMESYS"),
    *("EXPTIME", "EFFEXPTM", "XPOSURE", "EXPOSURE", "TIMEUNIT", "PLTRAH"),
)
#: Times are `datetime`s, since astropy's Time rejects the time zones that some cameras write.
_MJD_ZERO = datetime(1858, 11, 17)
_DAY = timedelta(days=1)


def exposure_times(own: Cards, primary: Cards) -> dict[str, Any]:
    """DATE-OBS, MJD-OBS, DATE-END, EXPTIME and TIMESYS, from whichever cards state them."""
    both = {**primary, **own}
    # An extension's own start must not be paired with the end of the whole file.
    dated = own if _start(own) else both
    cards: dict[str, Any] = {key: both[key] for key in ("DATE-OBS", "TIMESYS") if key in both}
    if start := _start(dated):
        cards |= _instant("OBS", start)
    if end := _end(dated):
        cards["DATE-END"] = end.isoformat()
    if (seconds := _seconds(both)) is not None:
        cards["EXPTIME"] = seconds
    return cards


def combined_times(exposures: Sequence[Cards]) -> dict[str, Any]:
    """The first start, the last end and the mean time weighted by exposure, where all are known."""
    starts = [start for cards in exposures if (start := _start(cards))]
    if len(starts) < len(exposures) or len({cards.get("TIMESYS") for cards in exposures}) != 1:
        return {}
    times = _instant("OBS", min(starts))
    if len(set(starts)) < len(starts):  # one header for many frames dates only the first
        return times
    ends, weights = [], []
    for cards, start in zip(exposures, starts, strict=True):
        seconds, end = _seconds(cards), _end(cards)
        if end is None and seconds is None:
            return times
        ends.append(end or start + timedelta(seconds=seconds or 0))
        weights.append(seconds or 1.0)
    middle = sum(
        weight * (_mjd(start) + _mjd(end)) / 2
        for weight, start, end in zip(weights, starts, ends, strict=True)
    ) / sum(weights)
    return times | _instant("AVG", _MJD_ZERO + middle * _DAY) | _instant("END", max(ends))


def _instant(suffix: str, time: datetime) -> dict[str, Any]:
    return {f"DATE-{suffix}": time.isoformat(), f"MJD-{suffix}": _mjd(time)}


def _mjd(time: datetime) -> float:
    return (time - _MJD_ZERO) / _DAY


def _start(cards: Cards) -> datetime | None:
    """Dates come before MJDs, which some cameras round to a minute or more."""
    date = cards.get("DATE-OBS")
    return (
        _from_text(cards.get("DATE-BEG"))
        or _from_text(date)
        or _from_text(f"{date}T{cards.get('TIME-OBS')}")
        or _from_mjd(cards, "MJD-BEG", "MJD-OBS", "EXPSTART")
        or _from_text(f"{date}T{cards.get('UTSTART', cards.get('UT'))}")
    )


def _end(cards: Cards) -> datetime | None:
    return _from_text(cards.get("DATE-END")) or _from_mjd(cards, "MJD-END", "EXPEND")


def _seconds(cards: Cards) -> float | None:
    unit = cards["TIMEUNIT"] if cards.get("TIMEUNIT") in TIMES else "s"
    # Digitized Sky Survey plates give EXPOSURE in minutes.
    plate_unit = "min" if "PLTRAH" in cards else unit
    units = {"EXPTIME": "s", "EFFEXPTM": "s", "XPOSURE": unit, "EXPOSURE": plate_unit}
    for key, own in units.items():
        if isinstance(value := cards.get(key), int | float) and value >= 0:
            return convert(value, own, "s")
    return None


def _from_text(text: object) -> datetime | None:
    """None unless `text` gives a date and a time of day. A time zone is taken off."""
    iso = re.sub(r"^(\d\d)/(\d\d)/(\d\d)T", r"19\3-\2-\1T", str(text))  # FITS before 1999
    iso = re.sub(r"T *(\d):", r"T0\1:", iso)
    if ":" not in iso:
        return None
    try:
        time = datetime.fromisoformat(iso)
    except ValueError:
        return None
    return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time


def _from_mjd(cards: Cards, *keys: str) -> datetime | None:
    for key in keys:
        # Zero stands for unknown, and millions are Julian dates or seconds.
        if isinstance(days := cards.get(key), int | float) and 0 < days < 1e6:
            return _MJD_ZERO + days * _DAY
    return None
