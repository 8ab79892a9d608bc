"""The options of commands that lock."""

from typing import get_args

import click

from envbuilder.cli.shared import options
from envbuilder.locking.refresh import UPGRADE_ALL, LockOptions
from envbuilder.model.kinds import Solver

lock_options = options.gathered(
    "locking",
    LockOptions,
    click.option(
        "--upgrade",
        multiple=True,
        is_flag=False,
        flag_value=UPGRADE_ALL,
        metavar="[PKG]",
        help="Let go of all pins, or of PKG's.",
    ),
    click.option(
        "--solver",
        type=click.Choice(get_args(Solver)),
        default="rattler",
        help="rattler with uv, or conda-lock.",
    ),
    options.offline,
    options.no_build,
)
