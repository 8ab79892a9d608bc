"""`activate`: say what the user's running shell must do to be in an environment, or to leave it again."""

import os
from pathlib import Path
from typing import NamedTuple

from envbuilder.commands.run import Launch
from envbuilder.environment import current_shell, launch, package_scripts
from envbuilder.environment.current_shell import Assignments, Shell
from envbuilder.environment.home import STATE_NAME
from envbuilder.environment.installation import Installation
from envbuilder.model.documents import Json
from envbuilder.model.findings import Finding, findings_to_json
from envbuilder.project.lock_paths import LOCK_NAME, locks_folder
from envbuilder.project.manifest import Manifest


class ActivateResult(NamedTuple):
    name: str | None  # None, like the prefix, when an activation is undone
    prefix: Path | None
    shell: Shell
    variables: Assignments
    script: str
    findings: list[Finding]

    def to_json(self) -> Json:
        return {
            "name": self.name,
            "prefix": str(self.prefix) if self.prefix else None,
            "shell": self.shell,
            "variables": self.variables,
            "script": self.script,
            "findings": findings_to_json(self.findings),
        }


def activate(target: Launch, manifest: Manifest, shell: Shell) -> ActivateResult:
    """Return what gives a shell the variables of `run`, in place of any earlier activation's.

    They name the stable path, so the shell follows each rebuild, and `clean` takes nothing from under it.
    """
    installation = target.installation
    environment, _, generation = installation
    before = current_shell.deactivated(os.environ)
    ours = launch.variables_for(environment, generation, path=installation.path, base=before)
    after = package_scripts.after_scripts(installation.path, ours)
    variables = current_shell.assignments(os.environ, current_shell.with_undo(before, after))
    script = current_shell.script(shell, variables, _files_that_matter(installation, manifest))
    findings = [target.warning] if target.warning else []
    return ActivateResult(installation.name, installation.path, shell, variables, script, findings)


def undo(shell: Shell) -> ActivateResult:
    """Return what takes a shell out of its environment again. If it is in none, that is nothing."""
    variables = current_shell.assignments(os.environ, current_shell.deactivated(os.environ))
    return ActivateResult(None, None, shell, variables, current_shell.script(shell, variables, []), [])


def _files_that_matter(installation: Installation, manifest: Manifest) -> list[Path]:
    """Return the files whose change may give other variables, or a warning that the environment is behind."""
    locks = sorted(locks_folder(manifest.root, installation.name).rglob(LOCK_NAME))
    return [installation.environment.folder / STATE_NAME, manifest.path, *locks]
