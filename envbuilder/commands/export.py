"""`export`: write an environment's locks for stock conda, pip, uv, Docker, Apptainer and Slurm."""

import contextlib
import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from envbuilder.environment import activation, mutex
from envbuilder.locking.containers import ARCHITECTURES, CUDA_SCRIPT, VARIABLES_SCRIPT, container_files
from envbuilder.locking.export import EXPLICIT_NAME, plain_files, with_public_addresses
from envbuilder.locking.facts import DependencyChoice
from envbuilder.locking.lockfile import Lock
from envbuilder.locking.lockset import LockSet, read_installable
from envbuilder.locking.packages import LockedPackage
from envbuilder.model.documents import Json
from envbuilder.model.errors import InTheWayError, PathTakenError
from envbuilder.model.findings import Finding, finding, findings_to_json
from envbuilder.project import scaffold
from envbuilder.project.manifest import Manifest
from envbuilder.registry.configuration import load_settings
from envbuilder.registry.places import is_local
from envbuilder.system.progress import Progress
from envbuilder.system.storage import storage_errors
from envbuilder.system.templates import render

_NAMES_SHOWN = 3
_LARGEST_EXPORTED = 10_000_000  # bytes; a larger file, such as an image that was built there, is not read


class ExportResult(NamedTuple):
    files: list[Path]
    findings: list[Finding]

    def to_json(self) -> Json:
        return {"files": [str(path) for path in self.files], "findings": findings_to_json(self.findings)}


def export(
    manifest: Manifest, name: str | None, output: Path | None, choice: DependencyChoice | None, progress: Progress
) -> ExportResult:
    """Write the files into `output`, or export/NAME. If one would replace a file of the user's, none is written.

    They hold the dependency groups that `choice` takes, or else all.
    """
    lock_set = read_installable(manifest, name)
    if choice:
        lock_set.require_dependency_groups(choice)
        lock_set.locks = {group: lock.within(choice) for group, lock in lock_set.locks.items()}
    folder = (output or manifest.root / "export" / lock_set.name).absolute()
    if folder.resolve() == lock_set.folder.resolve():
        raise PathTakenError("the export would replace the locks themselves", hint="choose another --output")
    settings = load_settings(manifest.root)
    with storage_errors(), mutex.using_cache(progress):
        bodies = _batch_script(lock_set, folder)
        findings: list[Finding] = []
        for group, lock in lock_set.locks.items():
            packages = with_public_addresses(lock, settings)
            bodies |= _files_of_lock(lock_set, lock, packages, folder / group)
            findings += _gaps_in_images(lock, packages)
        for path in bodies:
            if scaffold.is_users(path):
                problem = f"{path} is yours or was edited, so nothing was written"
                raise InTheWayError(problem, hint="choose another --output")
        for path, body in bodies.items():
            scaffold.write_generated(path, body)
        if not output:  # any other folder may hold what envbuilder wrote for another purpose
            _delete_earlier_files(folder, bodies)
    return ExportResult(sorted(bodies), list(dict.fromkeys(findings)))


def _batch_script(lock_set: LockSet, folder: Path) -> dict[Path, str]:
    """Return the script for Slurm, if any lock is for Linux."""
    linux_locks = [lock for lock in lock_set.locks.values() if lock.platform in ARCHITECTURES]
    if not linux_locks:
        return {}
    has_cuda = any(not lock.stack.is_cpu_only for lock in linux_locks)
    return {folder / "job.sbatch": render("job.sbatch", name=lock_set.name, has_cuda=has_cuda)}


def _files_of_lock(lock_set: LockSet, lock: Lock, packages: Sequence[LockedPackage], folder: Path) -> dict[Path, str]:
    root = lock_set.manifest.root
    to_root = Path(os.path.relpath(root, folder.resolve())).as_posix()
    scripts = _scripts_of(lock)
    bodies = plain_files(lock, packages, root, to_root) | scripts
    if lock.platform in ARCHITECTURES:
        bodies |= container_files(lock_set.name, lock, packages, list(scripts))
    return {folder / name: body for name, body in bodies.items()}


def _scripts_of(lock: Lock) -> dict[str, str]:
    """Return the shell script that gives a stock tool's prefix what activation would, if there is anything."""
    if lock.platform == "win-64":
        return {}
    if not lock.stack.is_cpu_only:
        return {CUDA_SCRIPT: activation.stock_script(lock.variables, lock.stack)}
    return {VARIABLES_SCRIPT: render(VARIABLES_SCRIPT, variables=lock.variables)} if lock.variables else {}


def _gaps_in_images(lock: Lock, packages: Sequence[LockedPackage]) -> Iterator[Finding]:
    """Yield a warning for each kind of package that the lock's container definitions cannot install."""
    if lock.platform not in ARCHITECTURES:
        return
    if names := [package.name for package in lock.facts.local]:
        message = f"the exported containers hold what your local packages need, but not {_some_of(names)}"
        fix = "mount the project when you run one, or build the Dockerfile from `envbuilder init --docker`"
        yield finding("export-incomplete", "warning", message, fix)
    if names := [package.name for package in packages if is_local(package.url.removeprefix("git+"))]:
        message = f"a container build cannot see the folders of this machine that hold {_some_of(names)}"
        fix = "mount those folders during the build, or serve them over HTTP"
        yield finding("export-incomplete", "warning", message, fix)


def _some_of(names: Sequence[str]) -> str:
    shown, rest = ", ".join(names[:_NAMES_SHOWN]), names[_NAMES_SHOWN:]
    return f"{shown} and {len(rest)} more" if rest else shown


def _delete_earlier_files(folder: Path, written: Collection[Path]) -> None:
    """Delete what an earlier export wrote and this one did not, since it is of another lock. Edited files stay."""
    lock_folders = [path for path in folder.iterdir() if not path.is_symlink() and (path / EXPLICIT_NAME).is_file()]
    for place in (*lock_folders, folder):
        for path in place.iterdir():
            is_candidate = path not in written and path.is_file() and path.stat().st_size < _LARGEST_EXPORTED
            if is_candidate and not scaffold.is_users(path):
                path.unlink()
        with contextlib.suppress(OSError):  # it still holds something
            place.rmdir()
