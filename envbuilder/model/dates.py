"""Days, kept as the text 2020-04-10, which sorts as the days do. An empty one is no day."""

import contextlib

from envbuilder.model.errors import InputError

NO_DATE = "none"  # typed in place of a date, to lift one
_YEARS = range(2000, 3000)  # any other is a slip


def parse_date(text: str, where: str = "") -> str:
    """Return the day that a user typed as YYYY-MM-DD; empty for "none"."""
    import datetime

    if text.strip().lower() == NO_DATE:
        return ""
    with contextlib.suppress(ValueError):
        day = datetime.datetime.strptime(text.strip(), "%Y-%m-%d").date()
        if day.year in _YEARS:
            return day.isoformat()
    raise InputError(f"{text!r} is not a date", where=where, hint=f"write it like 2020-04-10, or {NO_DATE}")


def days_after(day: str, count: int) -> str:
    """Return the day that is `count` days after `day`."""
    import datetime

    return (datetime.date.fromisoformat(day) + datetime.timedelta(days=count)).isoformat()
