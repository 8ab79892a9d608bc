"""The files under locks/NAME/: whether they are fresh, and replacing them all at once."""

from __future__ import annotations

import hashlib
import json
import os
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from envbuilder.locking import content
from envbuilder.locking.lockfile import Lock
from envbuilder.machine import described
from envbuilder.machine.host import host_platform
from envbuilder.model.errors import (
    FileChangedError,
    InputError,
    InTheWayError,
    MergeConflictError,
    MissingLockError,
    NewerFormatError,
    StaleLockError,
)
from envbuilder.model.findings import Finding, finding
from envbuilder.model.kinds import Platform
from envbuilder.project.lock_paths import ENVIRONMENT_NAME, LOCK_NAME, locks_folder
from envbuilder.project.manifest import EnvironmentSpec, Manifest
from envbuilder.system import files, generated
from envbuilder.system.progress import Progress
from envbuilder.system.textio import parse_toml, read_project_file

Texts = dict[str, str]  # by path within locks/NAME/


@dataclass
class LockSet:
    """An environment's manifest and locks, as they are on disk or as they are about to be."""

    name: str
    manifest: Manifest
    texts: Texts
    locks: dict[str, Lock]
    stale: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)
    as_read: Texts = field(default_factory=dict)  # the files before this command

    @property
    def is_outdated(self) -> bool:
        """Whether there are locks, and they cannot be trusted. Stock conda-lock's have no inputs to compare."""
        return bool(self.stale) and any(lock.is_ours for lock in self.locks.values())

    @property
    def is_rewritten(self) -> bool:
        return self.texts != self.as_read

    def has_changed_on_disk(self) -> bool:
        """Return whether the manifest or the locks were saved since they were read."""
        return self.manifest.file.has_changed() or read_texts(self.folder) != self.as_read

    @property
    def folder(self) -> Path:
        return locks_folder(self.manifest.root, self.name)

    @property
    def files(self) -> list[Path]:
        return [self.folder / name for name in sorted(self.texts)]

    def has_other_stacks_than(self, earlier: LockSet) -> bool:
        """Return whether any of its locks has a stack that `earlier` had not."""
        earlier_stacks = {lock.stack for lock in earlier.locks.values()}
        return any(lock.stack not in earlier_stacks for lock in self.locks.values())

    def stale_finding(self) -> Finding:
        message = f"the locks of {self.name} are stale: {'; '.join(self.stale)}"
        return finding("lock-stale", "error", message, f"envbuilder lock {self.name}")

    def save(self, progress: Progress) -> None:
        """Write the locks, then the manifest. A kill between the two leaves whole files, which are seen to be stale."""
        self.manifest.require_savable()
        for copy in write_texts(self.folder, self.texts, self.as_read):
            progress.note(f"your edits were saved as {copy}")
        if not self.manifest.save() and self.manifest.file.has_changed():
            message = f"{self.manifest.path.name} was saved while this command ran; the locks are of its earlier text"
            self.findings.append(finding("lock-stale", "warning", message, f"envbuilder lock {self.name}"))


def read_set(manifest: Manifest, name: str, platform: Platform | None = None, forgiving: bool = False) -> LockSet:
    """Read an environment's locks. `forgiving` takes one that cannot be read, as after a merge conflict, for none."""
    folder = locks_folder(manifest.root, name)
    texts = read_texts(folder)
    try:
        locks = locks_in(texts, folder, platform)
    except NewerFormatError:
        raise
    except InputError as error:
        if not forgiving:
            if isinstance(error, MergeConflictError):
                error.hint = "keep one side of the conflict, or write the lock anew with `envbuilder lock --upgrade`"
            raise
        locks = {}
    spec = manifest.environments.get(name)
    inputs = inputs_hash(spec, manifest.root) if spec else next((lock.inputs for lock in locks.values()), "")
    return LockSet(name, manifest, texts, locks, staleness(texts, locks, inputs), as_read=texts)


def read_installable(manifest: Manifest, name: str | None, force: bool = False) -> LockSet:
    """Read an environment's locks for this platform. They must exist and, unless `force`, be fresh."""
    name = manifest.name_or_default(name)
    found = read_set(manifest, name, host_platform())
    if not found.locks:
        raise MissingLockError(f"there is no lock in {found.folder}", hint=f"envbuilder create {name}")
    if found.is_outdated and not force:
        raise StaleLockError("nothing was installed", findings=[found.stale_finding()])
    return found


def inputs_hash(spec: EnvironmentSpec, root: Path) -> str:
    """Of what the user asked for, and of nothing else: a new catalogue or driver never makes a lock stale."""
    wanted = spec.constraints
    inputs = {
        "constraints": [wanted.releases, wanted.python, wanted.source],
        "pip": sorted(extra.text for extra in spec.pip),
        "conda": sorted(extra.text for extra in spec.conda),
        "channels": spec.channels,
        "variables": spec.variables,
        "targets": {name: described.to_table(machine) for name, machine in spec.targets.items()},
        "portable": spec.portable,
        "local": {extra.path: _declared(root / extra.path) for extra in spec.pip if extra.path},
    }
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()


def _declared(path: Path) -> object:
    """Where a local package states its dependencies. It is decoded as locks are: no guess may change its hash."""
    if path.is_file():
        return hashlib.sha256(path.read_bytes()).hexdigest()
    pyproject = path / "pyproject.toml"
    document = parse_toml(read_project_file(pyproject), str(pyproject)) if pyproject.is_file() else {}
    project = document.get("project", {})
    if project and not any("dependencies" in key for key in project.get("dynamic", ())):
        return [project.get(key) for key in ("name", "dependencies", "optional-dependencies", "requires-python")]
    others = [path / name for name in ("setup.py", "setup.cfg", "requirements.txt")]
    return [
        str(document.get("tool", {}).get("poetry")),
        *(read_project_file(file) for file in others if file.is_file()),
    ]


def read_texts(folder: Path) -> Texts:
    _recover(folder)
    paths = [p for name in (LOCK_NAME, ENVIRONMENT_NAME) for p in (folder / name, *folder.glob(f"*/{name}"))]
    return {path.relative_to(folder).as_posix(): read_project_file(path) for path in sorted(paths) if path.is_file()}


def locks_in(texts: Texts, folder: Path, platform: Platform | None = None) -> dict[str, Lock]:
    """By group; the only group of a set is called ""."""
    paths = [PurePosixPath(name) for name in texts]
    return {p.parent.name: Lock(texts[str(p)], folder / p, platform) for p in paths if p.name == LOCK_NAME}


def edited(texts: Texts) -> list[str]:
    return [name for name, text in texts.items() if content.is_edited(text)]


def have_same_content(first: Texts, second: Texts) -> bool:
    return first.keys() == second.keys() and all(content.have_same_content(first[name], second[name]) for name in first)


def staleness(texts: Texts, locks: dict[str, Lock], inputs: str) -> list[str]:
    """Why the set must be made again; empty if it is fresh."""
    if not locks:
        return ["there is no lock"]
    reasons = [f"{name} was edited" for name in edited(texts)]
    reasons += [f"{name} was not written by envbuilder" for name in texts if not generated.is_generated(texts[name])]
    if any(lock.is_ours and lock.inputs != inputs for lock in locks.values()):
        reasons.append("the manifest changed after locking")
    groups = {group for lock in locks.values() for group in lock.groups}
    expected = {str(PurePosixPath(group, name)) for group in groups for name in (LOCK_NAME, ENVIRONMENT_NAME)}
    reasons += [f"{name} is missing" for name in sorted(expected - set(texts))]
    return reasons + [f"{name} belongs to another set" for name in sorted(set(texts) - expected)]


def refuse_foreign(texts: Texts, folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InTheWayError(f"{folder} is in the way: it is not a folder", hint="move it, or choose another name")
    for name, text in texts.items():
        if not generated.is_generated(text):
            hint = "move it away or choose another name; `envbuilder init --from FILE` imports an environment.yml"
            raise InTheWayError(f"{folder / name} was not written by envbuilder, so it is not replaced", hint=hint)


def _beside(folder: Path, purpose: str) -> Path:
    return folder.with_name(f".{folder.name}.{purpose}")


def _recover(folder: Path) -> None:
    """Where folders cannot be swapped in one step, a kill between the two renames leaves only the old one."""
    if not folder.exists() and _beside(folder, "old").is_dir():
        os.rename(_beside(folder, "old"), folder)


def write_texts(folder: Path, texts: Texts, as_read: Texts) -> list[Path]:
    """Replace the set in one step, keeping the user's other files. Returns the copies made of edited files.

    It refuses if the files are no longer `as_read`, as after a `git pull` during a long build.
    """
    import shutil

    folder = folder.resolve()
    before = read_texts(folder)
    refuse_foreign(before, folder)
    staged, old = _beside(folder, "new"), _beside(folder, "old")
    for leftover in (staged, old):
        files.remove_tree(leftover)
    if texts in (before, as_read):
        return []
    if not have_same_content(before, as_read):
        problem = "changed while this command ran, so the new locks were not written"
        raise FileChangedError(problem, where=str(folder), hint="run the command again")
    copies = []
    try:
        if folder.exists():
            shutil.copytree(folder, staged, symlinks=True)
        for name in before:
            if content.is_edited(before[name]) or content.has_users_comments(before[name]):
                names = (f"{name}.edited{number or ''}" for number in range(10**6))
                copies.append(next(copy for copy in names if not (staged / copy).exists()))
                os.rename(staged / name, staged / copies[-1])
            (staged / name).unlink(missing_ok=True)
            if "/" in name and not any((staged / name).parent.iterdir()):
                (staged / name).parent.rmdir()
        for name, text in texts.items():
            files.write_atomically(staged / name, text)
        if not (folder.exists() and files.exchange(staged, folder)):
            if folder.exists():
                os.rename(folder, old)
            os.rename(staged, folder)
    finally:
        _recover(folder)
        for leftover in (staged, old):
            files.remove_tree(leftover)
    return [folder / name for name in copies]
