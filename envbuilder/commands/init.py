"""`init`: add a manifest and make targets to a project."""

from pathlib import Path
from typing import NamedTuple

from envbuilder.environment import kernel, mutex
from envbuilder.environment.store import Environment
from envbuilder.machine.model import Machine
from envbuilder.machine.source import MachineSource
from envbuilder.model.documents import Json
from envbuilder.project import scaffold
from envbuilder.project.changes import ManifestChanges, apply_changes, is_untargeted
from envbuilder.project.edit import ManifestEditor
from envbuilder.project.importers.into_manifest import import_requirements
from envbuilder.project.manifest import Manifest, find_manifest
from envbuilder.system.progress import Progress
from envbuilder.system.storage import storage_errors
from envbuilder.system.templates import render


class InitOptions(NamedTuple):
    changes: ManifestChanges = ManifestChanges()
    imported: Path | None = None
    github: bool = False
    docker: bool = False
    kernel: bool = False


class InitResult(NamedTuple):
    name: str
    files: list[Path]  # those that changed
    notes: list[str]

    def to_json(self) -> Json:
        return {"files": [str(path) for path in self.files], "name": self.name, "notes": self.notes, "findings": []}


def init(root: Path, name: str | None, source: MachineSource, options: InitOptions, progress: Progress) -> InitResult:
    """Set a project up in `root`. No hardware is probed, so a project template gives the same on every machine."""
    with storage_errors(), mutex.project_lock(root, progress):
        manifest = find_manifest(root, climb=False)
        result = InitResult(manifest.name_or_default(name), files=[], notes=[])
        targets = source.targets() if source.described else {}
        manifest = _edited_manifest(manifest, targets, options, result)
        makefile = scaffold.makefile_of(root)
        goals = scaffold.make_goals(makefile)
        bodies = _generated_files(manifest, result.name, goals, options)

        if manifest.save():
            result.files.append(manifest.path)
        for path, body in bodies.items():
            if scaffold.is_users(path):
                result.notes.append(f"{path.relative_to(root)} is yours or was edited, so it was left alone")
            elif scaffold.write_generated(path, body):
                result.files.append(path)
        if scaffold.include_in_makefile(makefile):
            result.files.append(makefile)
            for goal, ours in goals.items():
                if ours != goal:
                    result.notes.append(f"your Makefile has a `{goal}` goal, so ours is `{ours}`")
        if options.kernel and (kernel_file := kernel.register(Environment.of(root, result.name))):
            result.files.append(kernel_file)
    return result


def _edited_manifest(
    manifest: Manifest, targets: dict[str, Machine], options: InitOptions, result: InitResult
) -> Manifest:
    """Return the manifest with the environment in it, and add to `result` what an import has to say."""
    name = result.name
    editor = ManifestEditor(manifest)
    editor.set(name)  # with no `targets`, it follows whatever targets the project comes to have
    if targets:
        target_names = [editor.add_target(key, machine) for key, machine in targets.items()]
        editor.use_targets(name, target_names, () if is_untargeted(manifest, name) else manifest.spec(name).targets)
    if options.imported:
        result.notes.extend(import_requirements(editor, name, options.imported, manifest.root))
    edited = editor.result()
    changes = options.changes.with_kernel(edited.spec(name)) if options.kernel else options.changes
    return apply_changes(edited, name, changes)


def _generated_files(manifest: Manifest, name: str, goals: dict[str, str], options: InitOptions) -> dict[Path, str]:
    root = manifest.root
    bodies = {root / scaffold.MAKE_INCLUDE: scaffold.render_make_include(manifest.path, name, goals)}
    if options.github:
        bodies[root / ".github" / "workflows" / "envbuilder.yml"] = render("workflow.yml", name=name)
    if options.docker:
        bodies[root / "Dockerfile"] = render("project.Dockerfile", name=name)
    return bodies
