"""`detect`: show a machine's GPUs and driver, or a cluster's, and save them as targets."""

from pathlib import Path
from typing import NamedTuple

from envbuilder.environment import mutex
from envbuilder.machine import cluster
from envbuilder.machine.cluster import SlurmOptions
from envbuilder.machine.model import Machine
from envbuilder.machine.source import MachineSource
from envbuilder.model.documents import Json
from envbuilder.model.errors import InputError
from envbuilder.model.findings import Finding, errors_in, findings_to_json
from envbuilder.project.edit import ManifestEditor
from envbuilder.project.manifest import Manifest
from envbuilder.system.progress import Progress
from envbuilder.system.storage import storage_errors


class SavedTargets(NamedTuple):
    names: list[str]
    manifest: Path
    is_changed: bool


class DetectResult(NamedTuple):
    machines: dict[str, Machine]
    findings: list[Finding]
    source: MachineSource | None  # None for a cluster
    is_saving: bool = False  # --save was given
    saved: SavedTargets | None = None

    @property
    def is_cluster(self) -> bool:
        return self.source is None

    @property
    def has_kinds(self) -> bool:
        """Whether the machines are told apart by name."""
        return self.is_cluster or len(self.machines) > 1

    @property
    def exit_code(self) -> int:
        return 1 if errors_in(self.findings) else 0

    def to_json(self) -> Json:
        """Return a machine file. Several machines stand under `machines`, and all their GPUs at the top."""
        if len(self.machines) == 1:
            (whole,) = self.machines.values()
        else:
            whole = Machine(gpus=tuple(gpu for machine in self.machines.values() for gpu in machine.gpus))
        document = whole.to_json() | {"findings": findings_to_json(self.findings)}
        if self.has_kinds:
            document["machines"] = {name: machine.to_json() for name, machine in self.machines.items()}
        if self.is_saving:
            document["files"] = [str(self.saved.manifest)] if self.saved and self.saved.is_changed else []
        return document


def detect(source: MachineSource) -> DetectResult:
    machines = source.all_machines
    return DetectResult(machines, [item for machine in machines.values() for item in machine.findings], source)


def detect_cluster(options: SlurmOptions, progress: Progress) -> DetectResult:
    survey = cluster.survey(options, progress)
    return DetectResult(survey.machines, survey.findings, source=None)


def save_targets(found: DetectResult, manifest: Manifest, environment: str | None, progress: Progress) -> DetectResult:
    """Write the machines into the manifest, and have `environment`, or the only one, suit them.

    A cluster's replace the targets of their names, as a new survey should.
    """
    found = found._replace(is_saving=True)
    if not found.machines:
        return found
    machines = found.source.targets() if found.source else found.machines
    if not any(machine.gpus for machine in machines.values()):
        raise InputError("there is no GPU to save as a target", hint="describe one with --gpu and --driver")
    with storage_errors(), mutex.project_lock(manifest.root, progress):
        manifest = manifest.reread()
        editor = ManifestEditor(manifest)
        names = []
        for name, machine in machines.items():
            if found.is_cluster:
                editor.replace_target(name, machine)
                names.append(name)
            else:
                names.append(editor.add_target(name, machine))
        if not environment and len(manifest.environments) == 1:
            environment = manifest.default_name()
        if environment and not set(names) <= set(editor.result().spec(environment).targets):
            editor.use_targets(environment, names, manifest.spec(environment).targets)
        return found._replace(saved=SavedTargets(names, manifest.path, editor.result().save()))
