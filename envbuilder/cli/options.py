"""Groups of options that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from envbuilder.machine.source import MachineSource
    from envbuilder.workflows.cluster import Slurm
    from envbuilder.workflows.planning import ManifestChanges

Decorator = Callable[[Any], Any]
Given = dict[str, Any]

FILE = click.Path(path_type=Path, allow_dash=True)
SECONDS = click.FloatRange(0, 10**6, min_open=True)


def together(*decorators: Decorator) -> Decorator:
    def apply(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


name = click.argument("name", required=False)
as_json = click.option("--json", "as_json", is_flag=True, help="Write one JSON document to standard output.")
offline = click.option("--offline", is_flag=True, help="Use only the cache.")
timeout = click.option("--timeout", type=SECONDS, metavar="SECONDS", help="Time limit of the verification.")
hardware = together(
    click.option(
        "--gpu", "gpus", multiple=True, metavar="NAME|CC", help="Describe a GPU, such as 'RTX 3060' or 8.6. Repeatable."
    ),
    click.option("--driver", metavar="VERSION", help="Describe its driver, such as 550.54.14."),
    click.option("--os", "system", metavar="linux|windows|wsl", help="Describe its system."),
)
via = together(
    click.option(
        "--via", metavar="PREFIX", help="Use the machine behind a command, such as 'ssh HOST' or 'srun --gres=gpu:1'."
    ),
    click.option(
        "--wait", type=SECONDS, default=120, show_default=True, metavar="SECONDS", help="How long a job may queue."
    ),
)
machine = together(
    hardware,
    click.option(
        "--from",
        "file",
        type=FILE,
        help="Read the machine from `detect --json`, nvidia-smi or kubectl output; - is stdin.",
    ),
    via,
)
slurm = together(
    click.option(
        "--slurm", is_flag=True, help="Use one node of each kind in the Slurm cluster. Options after -- go to srun."
    ),
    click.option("--partition", "-p", metavar="NAME", help="With --slurm: only these partitions."),
    click.option("--account", "-A", metavar="NAME", help="With --slurm: passed to srun."),
    click.option("--qos", metavar="NAME", help="With --slurm: passed to srun."),
)
constraints = together(
    click.option("--tf", metavar="SPEC", help="TensorFlow, such as 2.10 or '>=2.15'."),
    click.option("--python", metavar="VERSION", help="Python, such as 3.11."),
    click.option("--source", metavar="pypi|conda", help="Whose build of TensorFlow."),
    click.option(
        "--with",
        "packages",
        multiple=True,
        metavar="PKG",
        help="Another package; conda:PKG for one from conda. Repeatable.",
    ),
)
locking = together(
    click.option(
        "--upgrade",
        multiple=True,
        is_flag=False,
        flag_value="*",
        metavar="[PKG]",
        help="Let go of all pins, or of PKG's.",
    ),
    click.option("--portable/--no-portable", default=None, help="Write a variable in place of each registry's host."),
    click.option("--add-target", is_flag=True, help="Make the locks suit this machine too."),
    click.option(
        "--solver",
        type=click.Choice(["rattler", "conda-lock"]),
        default="rattler",
        help="rattler with uv, or stock conda-lock.",
    ),
    offline,
)
building = together(
    click.option("--prefix", type=click.Path(path_type=Path), help="Where the environment is to be."),
    click.option("--no-verify", is_flag=True, help="Skip the verification."),
    click.option("--require-gpu", is_flag=True, help="Exit 3 unless it was verified on a GPU."),
    click.option("--force", is_flag=True, help="Install a lock that does not suit this machine."),
    click.option("--rebuild", is_flag=True, help="Build anew even if nothing changed."),
    timeout,
)


def site_of(given: Given) -> MachineSource:
    from envbuilder.machine.source import MachineSource

    described = given.get("gpus", ()), given.get("driver"), given.get("system"), given.get("file")
    return MachineSource.parse(*described, given.get("via"), given.get("wait", 120))


def wishes_of(given: Given) -> ManifestChanges:
    from envbuilder.workflows.planning import ManifestChanges, relative_to_project

    packages = relative_to_project(given["packages"])
    return ManifestChanges(
        given["tf"], given["python"], given["source"], packages, given.get("portable"), given.get("add_target", False)
    )


def slurm_of(given: Given, extra: tuple[str, ...]) -> Slurm | None:
    own = [f"--{key}={given[key]}" for key in ("account", "qos") if given[key]]
    if not given["slurm"]:
        if own or given["partition"] or extra:
            raise click.UsageError(
                f"unexpected {extra[0]!r}" if extra else "--partition, --account and --qos go with --slurm"
            )
        return None
    if any(given.get(key) for key in ("via", "gpus", "driver", "system", "file")):
        raise click.UsageError("--slurm reads the nodes itself; leave out the other machine options")
    from envbuilder.workflows.cluster import Slurm

    return Slurm(given["partition"], [*own, *extra], given["wait"])
