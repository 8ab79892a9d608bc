"""Days, kept as the text 2020-04-10, which sorts as the days do. An empty one is no day."""

from envbuilder.model.errors import InputError

NO_DATE = "none"  # typed in place of a date, to lift one


def parse_date(text: str, where: str = "") -> str:
    """Return the day that a user typed as YYYY-MM-DD; empty for "none"."""
    import datetime

    if text.strip().lower() == NO_DATE:
        return ""
    try:
        return datetime.datetime.strptime(text.strip(), "%Y-%m-%d").date().isoformat()
    except ValueError:
        raise InputError(
            f"{text!r} is not a date", where=where, hint=f"write it like 2020-04-10, or {NO_DATE}"
        ) from None


def days_after(day: str, count: int) -> str:
    """Return the day that is `count` days after `day`."""
    import datetime

    return (datetime.date.fromisoformat(day) + datetime.timedelta(days=count)).isoformat()
