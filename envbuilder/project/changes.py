"""What a command's arguments ask to change in the manifest, and making that change in memory."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from envbuilder.machine.model import Machine
from envbuilder.model.errors import InputError
from envbuilder.model.kinds import DEFAULT_FRAMEWORK, FRAMEWORKS, Framework
from envbuilder.model.requirements import UserRequirement, as_local_path, parse_pip
from envbuilder.project import edit
from envbuilder.project.lock_paths import LOCK_NAME, locks_folder
from envbuilder.project.manifest import Manifest
from envbuilder.project.manifest_tables import DEFAULT_TARGET
from envbuilder.project.spec import MAIN_GROUP, Asked, EnvironmentSpec
from envbuilder.selection.constraints import Constraints

_KERNEL_PACKAGE = "ipykernel"
_LOCAL_PATH = r"(?P<editable>(?:-e|--editable)[ =]+)?(?P<path>(?:\.|/|[A-Za-z]:[\\/])[^\[]*)(?P<extras>\[.*\])?"


class ManifestChanges(NamedTuple):
    """The changes to one environment. Make them with `parse`."""

    constraints: Constraints = Constraints()
    # These two are written as they were typed.
    wish_texts: Mapping[Framework, str] = {}
    python_text: str | None = None
    pip: tuple[UserRequirement, ...] = ()
    conda: tuple[UserRequirement, ...] = ()
    portable: bool | None = None
    add_target: bool = False
    as_of: str | None = None  # a day; empty lifts the manifest's
    dependency_group: str = MAIN_GROUP  # to which `pip` and `conda` are added
    dropped: Mapping[str, Asked] = {}  # by dependency group

    @classmethod
    def parse(
        cls,
        releases: str | None = None,
        python: str | None = None,
        source: str | None = None,
        packages: Sequence[str] = (),
        *,
        torch: str | None = None,
        jax: str | None = None,
        frameworks: Sequence[str] = (),
    ) -> ManifestChanges:
        """Check what the user typed. Paths in `packages` count from the project."""
        constraints = Constraints.parse(releases, python, source, torch=torch, jax=jax, frameworks=frameworks)
        typed = zip(FRAMEWORKS, (releases, torch, jax), strict=True)
        wish_texts = {framework: text for framework, text in typed if text is not None}
        parts = [Asked.parse(text) for text in packages]
        pip = [each for part in parts for each in part.pip]
        conda = [each for part in parts for each in part.conda]
        # As in the manifest, a later line for a package replaces an earlier one.
        bounds = {(each.name, each.marker): each.bound for each in (*pip, *conda)}
        constraints = constraints.with_packages(pip, conda)._replace(packages=tuple(bounds.values()))
        return cls(constraints, wish_texts, python, tuple(pip), tuple(conda))

    @property
    def is_for_one_environment(self) -> bool:
        """Whether it asks for anything besides `portable`, which can be given to all environments at once."""
        return self._replace(portable=None) != ManifestChanges()

    def with_kernel(self, spec: EnvironmentSpec | None) -> ManifestChanges:
        """Return these changes with Jupyter's kernel added, unless the environment has it."""
        if spec and any(each.name == _KERNEL_PACKAGE for each in (*spec.pip, *spec.conda)):
            return self
        return self._replace(pip=(parse_pip(_KERNEL_PACKAGE), *self.pip))


def relative_to_project(package: str, root: Path) -> str:
    """Rewrite a local package's path, which counts from the working folder, to count from the project."""
    found = re.fullmatch(_LOCAL_PATH, package)
    if not found or os.path.splitdrive(found["path"])[0].lower() not in ("", Path.cwd().drive.lower()):
        return package
    path = as_local_path(Path(os.path.abspath(found["path"])), root)
    return parse_pip(f"{found['editable'] or ''}{path}{found['extras'] or ''}").text


def default_targets() -> dict[str, Machine]:
    """Return what is built for when no GPU is known. Only Windows has its own; other hosts lock for Linux."""
    if sys.platform == "win32":
        return {"any-gpu-windows": Machine(os="windows")}
    return {DEFAULT_TARGET: Machine(os="linux")}


def is_untargeted(manifest: Manifest, name: str) -> bool:
    """Return whether an environment is new, or has neither a target nor a lock yet, as `init` leaves it."""
    spec = manifest.environments.get(name)
    if not spec:
        return True
    return not spec.has_targets and not any(locks_folder(manifest.root, name).glob(f"**/{LOCK_NAME}"))


def apply_changes(
    manifest: Manifest, name: str, changes: ManifestChanges, machines: dict[str, Machine] | None = None
) -> Manifest:
    """Return the manifest with the changes in it. Nothing is written.

    `machines` become the targets of an untargeted environment. None leaves its targets open.
    """
    before = manifest.environments.get(name)
    takes_first_targets = machines is not None and is_untargeted(manifest, name)
    if changes.add_target and not machines:
        raise InputError("--add-target found no GPU here", hint="describe the machine with --gpu and --driver")
    new_targets: dict[str, Machine] = {}
    if takes_first_targets or changes.add_target:
        new_targets = machines or manifest.targets or default_targets()
        if before and not machines and DEFAULT_TARGET in new_targets:  # it falls back on that already
            new_targets = {}
    if before and not new_targets and _says_already(before, changes):
        return manifest  # so that repeating a command costs no editing

    editor = edit.ManifestEditor(manifest)
    _set_constraints(editor, name, changes, before)
    for dependency_group, dropped in changes.dropped.items():
        editor.drop_packages(name, dependency_group, dropped)
    if changes.dependency_group == MAIN_GROUP:
        editor.add_packages(name, "pip", changes.pip)
        editor.add_packages(name, "conda", changes.conda)
    else:
        editor.add_to_dependency_group(name, changes.dependency_group, Asked(changes.pip, changes.conda))
    if new_targets:
        names = [key if key == DEFAULT_TARGET else editor.add_target(key, each) for key, each in new_targets.items()]
        editor.use_targets(name, names, besides=before.targets if before and not takes_first_targets else ())
    return editor.result()


def _says_already(spec: EnvironmentSpec, changes: ManifestChanges) -> bool:
    asked = spec.asked.get(changes.dependency_group, Asked())
    has_packages = set(changes.pip) <= set(asked.pip) and set(changes.conda) <= set(asked.conda) and not changes.dropped
    stack_only = changes.constraints.with_packages((), ())
    present = spec.constraints.with_frameworks_named()
    has_constraints = stack_only.over(present).with_frameworks_named() == present
    has_date = changes.as_of in (None, spec.constraints.as_of)
    return has_packages and has_constraints and has_date and changes.portable in (None, spec.portable)


def _set_constraints(
    editor: edit.ManifestEditor, name: str, changes: ManifestChanges, before: EnvironmentSpec | None
) -> None:
    """Write the keys whose meaning changes. One that is only spelt another way keeps the manifest's spelling."""
    wanted = changes.constraints
    present = before.constraints if before else Constraints()
    is_portable = before is not None and before.portable
    is_same_python = (wanted.python, wanted.pythons) == (present.python, present.pythons)
    if changes.as_of == "":
        editor.unset(name, "as_of")
    editor.set(name, as_of=changes.as_of if changes.as_of and changes.as_of != present.as_of else None)
    _set_frameworks(editor, name, changes, before)
    editor.set(
        name,
        python=None if is_same_python else changes.python_text,
        source=wanted.source,
        portable=changes.portable if changes.portable != is_portable else None,
    )


def _set_frameworks(
    editor: edit.ManifestEditor, name: str, changes: ManifestChanges, before: EnvironmentSpec | None
) -> None:
    """Write the frameworks' versions, and `frameworks` itself wherever those alone would mean others."""
    present = before.constraints if before else Constraints()
    after = changes.constraints.over(present.with_frameworks_named() if before else present)
    frameworks = after.named or (DEFAULT_FRAMEWORK,)
    by_versions = after._replace(frameworks=present.frameworks).named or (DEFAULT_FRAMEWORK,)
    is_dropping = not set(present.named) <= set(frameworks)
    if frameworks != by_versions or is_dropping:
        editor.set(name, frameworks=list(frameworks))
    for framework, wish in after.wishes.items():
        if wish != present.wishes[framework] and framework in changes.wish_texts:
            editor.set(name, **{str(framework): changes.wish_texts[framework]})
        elif wish != present.wishes[framework]:
            editor.unset(name, framework)
