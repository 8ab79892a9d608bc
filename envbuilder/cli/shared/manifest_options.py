"""The options that constrain a stack or change the manifest."""

from pathlib import Path
from typing import NamedTuple

import click

from envbuilder.cli.shared import options
from envbuilder.model.dates import parse_date
from envbuilder.project.changes import ManifestChanges, relative_to_project


class ManifestFlags(NamedTuple):
    tf: str | None
    python: str | None
    source: str | None
    packages: tuple[str, ...]
    as_of: str | None
    frameworks: tuple[str, ...]
    torch: str | None
    jax: str | None
    portable: bool | None = None
    add_target: bool = False

    def changes(self, root: Path) -> ManifestChanges:
        """Parse the flags, for the project in `root`."""
        packages = [relative_to_project(package, root) for package in self.packages]
        changes = ManifestChanges.parse(
            self.tf, self.python, self.source, packages, torch=self.torch, jax=self.jax, frameworks=self.frameworks
        )
        as_of = None if self.as_of is None else parse_date(self.as_of)
        return changes._replace(portable=self.portable, add_target=self.add_target, as_of=as_of)


_CONSTRAINTS = (
    click.option("--tf", metavar="SPEC", help="TensorFlow, such as 2.10 or '>=2.15'."),
    click.option("--torch", metavar="SPEC", help="PyTorch, such as 2.7, 2.14+cu126 or cpu."),
    click.option("--jax", metavar="SPEC", help="JAX, such as 0.6 or cpu."),
    click.option(
        "--framework",
        "frameworks",
        multiple=True,
        metavar="tensorflow|torch|jax",
        help="What is to run on the GPU; TensorFlow by default. Repeatable.",
    ),
    click.option("--python", metavar="VERSION", help="Python, such as 3.11 or '>=3.9,<3.12'."),
    click.option("--source", metavar="pypi|conda", help="Whose build of TensorFlow."),
    click.option(
        "--with",
        "packages",
        multiple=True,
        metavar="PKG",
        help="Another package; conda:PKG for one from conda. Repeatable.",
    ),
    click.option(
        "--as-of", metavar="DATE", help="Use only what was released by this day, such as 2020-04-10; or none."
    ),
)
_PORTABLE_HELP = "Lock with a variable in place of each registry's host."

constraint_options = options.gathered("wanted", ManifestFlags, *_CONSTRAINTS)
new_manifest_options = options.gathered(
    "wanted", ManifestFlags, *_CONSTRAINTS, click.option("--portable", is_flag=True, default=None, help=_PORTABLE_HELP)
)
manifest_options = options.gathered(
    "wanted",
    ManifestFlags,
    *_CONSTRAINTS,
    click.option("--portable/--no-portable", default=None, help=_PORTABLE_HELP),
    click.option("--add-target", is_flag=True, help="Make the locks suit this machine too."),
)
