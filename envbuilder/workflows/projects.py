"""`init`, `add`, and saving detected machines as targets."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from envbuilder.environment import kernel, lookup, mutex
from envbuilder.environment.store import Environment
from envbuilder.machine.model import Machine
from envbuilder.machine.source import MachineSource
from envbuilder.model.errors import InputError
from envbuilder.model.requirements import TENSORFLOW, UserRequirement, is_stack_package
from envbuilder.model.specifiers import pinned_series
from envbuilder.model.versions import numbers, show
from envbuilder.project import scaffold
from envbuilder.project.edit import ManifestEditor
from envbuilder.project.foreign import read_foreign
from envbuilder.project.manifest import check_channel, check_name, find_manifest
from envbuilder.system.progress import Progress
from envbuilder.system.storage import storage_errors
from envbuilder.system.templates import render
from envbuilder.system.textio import read_text
from envbuilder.workflows import planning
from envbuilder.workflows.planning import ManifestChanges

# Their versions follow TensorFlow's, so an old pin would hold the stack back. TensorFlow brings those that it needs.
_COMPANIONS = r"keras(-applications|-preprocessing)?|(tensorflow|tf)-(estimator|io-gcs-filesystem)|tensorboard-.*"
_REPLACED_CHANNELS = ("defaults", "nodefaults", "anaconda", "main", "nvidia", "conda-forge")


class Scaffold(NamedTuple):
    imported: Path | None = None
    github: bool = False
    docker: bool = False
    kernel: bool = False


class Written(NamedTuple):
    name: str
    files: list[Path]
    notes: list[str]


def init(
    name: str | None, site: MachineSource, wishes: ManifestChanges, wanted: Scaffold, progress: Progress
) -> Written:
    """Probes no hardware, so that a project template gives the same project on every machine."""
    wishes.constraints()
    root, notes = Path.cwd().resolve(), list[str]()
    with storage_errors(), mutex.project_lock(root, progress):
        manifest = find_manifest(root, climb=False)
        name = check_name(name) if name is not None else manifest.default_name()
        machines = site.targets() if site.described else {}
        editor = ManifestEditor(manifest)
        editor.set(name)  # with no `targets`, it follows whatever targets the project comes to have
        if machines:
            names = [editor.add_target(key, machine) for key, machine in machines.items()]
            editor.use_targets(
                name, names, () if planning.is_untargeted(manifest, name) else manifest.spec(name).targets
            )
        if wanted.imported:
            notes += _import(editor, name, wanted.imported, root)
        if wanted.kernel:
            wishes = planning.with_kernel(wishes, editor.result(), name)
        manifest = planning.apply(editor.result(), name, wishes)
        makefile = scaffold.makefile_of(root)
        goals = scaffold.make_goals(makefile)
        bodies = {root / scaffold.MAKE_INCLUDE: scaffold.render_make_include(manifest.path, name, goals)}
        if wanted.github:
            bodies[root / ".github" / "workflows" / "envbuilder.yml"] = render("workflow.yml", name=name)
        if wanted.docker:
            bodies[root / "Dockerfile"] = render("project.Dockerfile", name=name)
        written = [manifest.path] if manifest.save() else []
        for path, body in bodies.items():
            if scaffold.is_users(path):
                notes.append(f"{path.relative_to(root)} is yours or was edited, so it was left alone")
            elif scaffold.write_generated(path, body):
                written.append(path)
        if scaffold.include_in_makefile(makefile):
            written.append(makefile)
            notes += [
                f"your Makefile has a `{goal}` goal, so ours is `{own}`" for goal, own in goals.items() if own != goal
            ]
        if wanted.kernel and (spec := kernel.register(Environment.of(root, name))):
            written.append(spec)
    return Written(name, written, notes)


def _import(editor: ManifestEditor, name: str, path: Path, root: Path) -> list[str]:
    foreign, notes = read_foreign(path, read_text(path), root), []
    for manager, requirements in (("conda", foreign.conda), ("pip", foreign.constrained_pip())):
        kept: list[UserRequirement] = []
        for extra in requirements:
            version = show(numbers(pinned_series(extra.specifier) or "")[:2])
            if extra.name == "python" and "." in version and numbers(version) >= (3, 6):
                editor.set(name, python=version)
                notes.append(f"kept Python {version}; delete `python` from the manifest to allow a newer stack")
            elif extra.name == "tensorboard":
                kept.append(extra._replace(text="tensorboard", specifier=""))
            elif (
                is_stack_package(extra.name)
                or re.fullmatch(_COMPANIONS, extra.name)
                or extra.name.startswith("nvidia-cu")
            ):
                how = (
                    f" (--tf {version} keeps that release)" if version and re.fullmatch(TENSORFLOW, extra.name) else ""
                )
                notes.append(f"replaced {extra.text}: envbuilder chooses it for the GPU{how}")
            elif extra.name != "pip" and not extra.name.startswith("_"):
                # An exported build string belongs to one channel and one system.
                loose = re.sub(r"^(?:[\w-]+::)?([\w.-]+=[^=]+)=[^=]+$", r"\1", extra.text)
                kept.append(extra._replace(text=loose) if manager == "conda" else extra)
        editor.add_packages(name, manager, kept)
    own = [check_channel(c, str(path)) for c in foreign.channels if c.partition("/")[0] not in _REPLACED_CHANNELS]
    editor.set(name, channels=["conda-forge", *own] if own else None)
    notes += [
        f"conda-forge replaces the channel {c}"
        for c in foreign.channels
        if c not in (*own, "conda-forge", "nodefaults")
    ]
    named = {requirement.name for requirement in foreign.pip}
    if unused := [constraint.text for constraint in foreign.constraints if constraint.name not in named]:
        listed = ", ".join(unused)
        notes.append(
            f"left out the constraints on packages that are not asked for; `envbuilder add` takes them: {listed}"
        )
    editor.set_variables(name, foreign.variables)
    return notes + [f"left out the option {word}; indexes belong in pip.conf or uv.toml" for word in foreign.skipped]


def is_installed(name: str | None) -> bool:
    manifest = find_manifest()
    return bool(lookup.environment_of(manifest.root, check_name(name or manifest.default_name())).current())


def save_targets(machines: dict[str, Machine], name: str | None, by_name: bool, progress: Progress) -> Written:
    """`by_name` updates the targets of those names, as a new survey of a cluster should."""
    if not any(machine.gpus for machine in machines.values()):
        raise InputError("there is no GPU to save as a target", hint="describe one with --gpu and --driver")
    with storage_errors(), mutex.project_lock(find_manifest().root, progress):
        manifest = find_manifest()
        editor, names = ManifestEditor(manifest), []
        for key, machine in machines.items():
            if by_name:
                editor.replace_target(key, machine)
            names.append(key if by_name else editor.add_target(key, machine))
        user = name or (manifest.default_name() if len(manifest.environments) == 1 else None)
        if user and not set(names) <= set(editor.result().spec(user).targets):
            editor.use_targets(user, names, manifest.spec(user).targets)
        changed = editor.result().save()
    notes = [f"saved as {', '.join(names)} in {manifest.path.name}; `envbuilder lock` brings the locks up to date"]
    return Written(user or "", [manifest.path] if changed else [], notes)
