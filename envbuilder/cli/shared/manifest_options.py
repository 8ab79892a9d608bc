"""The options that constrain a stack or change the manifest."""

from pathlib import Path
from typing import NamedTuple

import click

from envbuilder.cli.shared import options
from envbuilder.project.changes import ManifestChanges, relative_to_project


class ManifestFlags(NamedTuple):
    tf: str | None
    python: str | None
    source: str | None
    packages: tuple[str, ...]
    portable: bool | None = None
    add_target: bool = False

    def changes(self, root: Path) -> ManifestChanges:
        """Parse the flags, for the project in `root`."""
        packages = [relative_to_project(package, root) for package in self.packages]
        changes = ManifestChanges.parse(self.tf, self.python, self.source, packages)
        return changes._replace(portable=self.portable, add_target=self.add_target)


_CONSTRAINTS = (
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
