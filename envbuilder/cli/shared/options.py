"""Single options that several commands share, and the means to gather options into one typed value."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path

import click

Command = Callable[..., object]
Decorator = Callable[[Command], Command]


def _seconds(text: str) -> float:
    """Parse a positive time. As an option's type, the range itself would be printed in --help."""
    return click.FloatRange(0, 10**6, min_open=True)(text)


FILE = click.Path(path_type=Path, allow_dash=True)
SECONDS = _seconds

name = click.argument("name", required=False)
as_json = click.option("--json", "as_json", is_flag=True, help="Write one JSON document to standard output.")
why = click.option("--why", is_flag=True, help="Also show the raw facts behind each finding.")
offline = click.option("--offline", is_flag=True, help="Use only the cache.")
no_build = click.option("--no-build", is_flag=True, help="Build no package from source, since that runs its code.")
timeout = click.option("--timeout", type=SECONDS, metavar="SECONDS", help="Time limit of the verification.")


def gathered(parameter: str, kind: Callable[..., object], *options: Decorator) -> Decorator:
    """Return a decorator that adds `options` to a command, which gets them as one `kind` in `parameter`.

    `kind` is a named tuple with a field for each of the options.
    """

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_flags(**values: object) -> object:
            own = {key: values.pop(key) for key in inspect.signature(kind).parameters if key in values}
            return command(**values, **{parameter: kind(**own)})

        decorated: Command = with_flags
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate
