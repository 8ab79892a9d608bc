"""`plan`, and turning a command's arguments into changes to the manifest."""

from __future__ import annotations

import importlib
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from envbuilder.catalog.loader import load
from envbuilder.machine.model import Machine
from envbuilder.machine.source import MachineSource
from envbuilder.model.errors import DriverError, InputError
from envbuilder.model.findings import worst_first
from envbuilder.model.requirements import UserRequirement, parse_conda, parse_pip, refuse_stack_package
from envbuilder.project.manifest import DEFAULT_TARGET, EnvironmentSpec, Manifest, check_name, find_manifest
from envbuilder.selection.candidates import Constraints
from envbuilder.selection.cover import Plan, make_plan


class ManifestChanges(NamedTuple):
    """Constraints as the user typed them. A package that starts with conda: comes from conda."""

    tensorflow: str | None = None
    python: str | None = None
    source: str | None = None
    packages: tuple[str, ...] = ()
    portable: bool | None = None
    add_target: bool = False

    def extras(self, manager: str) -> list[UserRequirement]:
        texts = [text for text in self.packages if text.startswith("conda:") == (manager == "conda")]
        parsed = [parse_conda(text[6:]) if manager == "conda" else parse_pip(text) for text in texts]
        return [refuse_stack_package(extra) for extra in parsed]

    def constraints(self, base: Constraints | None = None) -> Constraints:
        own, base = Constraints.parse(self.tensorflow, self.python, self.source), base or Constraints()
        asked = [extra.bound for manager in ("pip", "conda") for extra in self.extras(manager)]
        packages = {(bound.name, bound.marker): bound for bound in (*base.packages, *asked)}
        return Constraints(
            own.tensorflow or base.tensorflow,
            own.python or base.python,
            own.source or base.source,
            tuple(packages.values()),
        )


def relative_to_project(packages: Sequence[str]) -> tuple[str, ...]:
    """A path on the command line is relative to the working directory; in the manifest, to the project."""
    moved = []
    for text in packages:
        found = re.fullmatch(r"((?:-e|--editable)[ =]+)?(\.[^\[]*|/[^\[]*|[A-Za-z]:[\\/][^\[]*)(\[.*\])?", text)
        if found and os.path.splitdrive(found[2])[0].lower() in ("", Path.cwd().drive.lower()):
            path = Path(os.path.relpath(os.path.abspath(found[2]), find_manifest().root)).as_posix()
            text = parse_pip((found[1] or "") + (path if path.startswith(".") else f"./{path}") + (found[3] or "")).text
        moved.append(text)
    return tuple(moved)


def with_kernel(wishes: ManifestChanges, manifest: Manifest, name: str) -> ManifestChanges:
    spec = manifest.environments.get(name)
    has_it = spec and any(extra.name == "ipykernel" for extra in (*spec.pip, *spec.conda))
    return wishes if has_it else wishes._replace(packages=("ipykernel", *wishes.packages))


def default_targets() -> dict[str, Machine]:
    """What is built for when no GPU is known. Only Windows has its own; other hosts lock for Linux."""
    return (
        {"any-gpu-windows": Machine(os="windows")} if sys.platform == "win32" else {DEFAULT_TARGET: Machine(os="linux")}
    )


def plan_for(site: MachineSource, wanted: Constraints, targets: dict[str, Machine] | None = None) -> Plan:
    """For the site's GPUs, else for `targets`, else for the default range."""
    # These take about as long as the driver does to answer, so they are done before that is waited for.
    catalog = load()
    importlib.import_module("packaging.requirements")
    try:
        machines = site.targets(bool(targets)) or targets or default_targets()
    except DriverError as error:
        return Plan([], list(error.findings))
    plan = make_plan(machines, wanted, catalog)
    warnings = [
        item for machine in site.all_machines.values() for item in machine.findings if item.severity == "warning"
    ]
    return plan._replace(findings=worst_first([*plan.findings, *warnings]))


def plan(name: str | None, site: MachineSource, wishes: ManifestChanges, start: Path | None = None) -> Plan:
    """Within a project, its constraints apply; with a NAME, so do its targets, whatever this machine is."""
    wanted, manifest = wishes.constraints(), find_manifest(start)
    spec = manifest.environments.get(check_name(name)) if name else None
    if not name and (len(manifest.environments) == 1 or "tf-gpu" in manifest.environments):
        spec = manifest.spec(manifest.default_name())
    if spec and name and not (site.described or site.via):
        site = MachineSource(spec.targets)
    return plan_for(
        site, wishes.constraints(spec.constraints) if spec else wanted, spec.targets if spec else manifest.targets
    )


def _is_granted(spec: EnvironmentSpec, wishes: ManifestChanges) -> bool:
    """Whether the manifest says all this already, so that repeating a command costs no editing."""
    present = set(wishes.extras("pip")) <= set(spec.pip) and set(wishes.extras("conda")) <= set(spec.conda)
    same = wishes.constraints(spec.constraints)[:3] == spec.constraints[:3] and wishes.portable in (None, spec.portable)
    return present and same


def is_untargeted(manifest: Manifest, name: str) -> bool:
    """A new environment, or one that has neither a target nor a lock yet, as `init` leaves it."""
    spec = manifest.environments.get(name)
    return not spec or not (spec.has_targets or any((manifest.root / "locks" / name).glob("**/conda-lock.yml")))


def apply(
    manifest: Manifest, name: str, wishes: ManifestChanges, machines: dict[str, Machine] | None = None
) -> Manifest:
    """The manifest with the wishes in it; nothing is written. `machines` become an untargeted environment's targets."""
    before, chosen = manifest.environments.get(name), {}
    is_open = machines is not None and is_untargeted(manifest, name)
    if wishes.add_target and not machines:
        raise InputError("--add-target found no GPU here", hint="describe the machine with --gpu and --driver")
    if is_open or wishes.add_target:
        chosen = machines or manifest.targets or default_targets()
        chosen = (
            {} if before and is_open and not machines and DEFAULT_TARGET in chosen else chosen
        )  # it has that already
    if before and not chosen and _is_granted(before, wishes):
        return manifest
    from envbuilder.project.edit import ManifestEditor

    editor, wanted = ManifestEditor(manifest), wishes.constraints()
    same = before.constraints if before else Constraints()
    editor.set(
        name,
        tensorflow=wishes.tensorflow if wanted.tensorflow != same.tensorflow else None,
        python=wishes.python if wanted.python != same.python else None,
        source=wanted.source,
        portable=wishes.portable if wishes.portable != bool(before and before.portable) else None,
    )
    for manager in ("pip", "conda"):
        editor.add_packages(name, manager, wishes.extras(manager))
    if chosen:
        names = [key if key == DEFAULT_TARGET else editor.add_target(key, m) for key, m in chosen.items()]
        editor.use_targets(name, names, besides=before.targets if before and not is_open else ())
    return editor.result()
