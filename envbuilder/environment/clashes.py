"""Deal with the packages of a new build that own the same files: refuse them, or give the files to one of them."""

import contextlib
import os
from collections.abc import Collection
from pathlib import Path

from envbuilder.cuda.packages import is_nvidia_wheel, is_wheel_for
from envbuilder.environment.layout import site_packages_of
from envbuilder.environment.pip_install import PipInstaller
from envbuilder.environment.shared_files import Owner, SharedFiles, owners_in, shared_files
from envbuilder.locking.clashes import finding_in_lock, naming_the_kept
from envbuilder.locking.lockfile import Lock
from envbuilder.locking.packages import managed_by
from envbuilder.locking.rivals import common_folder
from envbuilder.model.errors import FileClashError
from envbuilder.model.findings import Finding, errors_as_warnings, errors_in
from envbuilder.model.specifiers import normalise


def settle(lock: Lock, prefix: Path, pip: PipInstaller, force: bool) -> list[Finding]:
    """Make each shared file the same package's in every install of a lock, and return what to say of it.

    uv installs wheels side by side, so that any may have won. A grave clash raises, unless `force`.
    """
    found = _shared_in(prefix, _favoured(lock))
    _refuse_grave(found, lock, force)
    from_pip = {normalise(package.name): package for package in managed_by("pip", lock.packages)}
    for shared in reversed(found):  # so that the best of all is installed last
        kept, *others = shared.owners
        if kept.package.manager == "pip" and kept.package.name in from_pip:
            if not shared.clash.mixes_cuda:  # of those, each framework needs the files that only its own has
                for other in others:
                    _remove_other_build(other, kept)
            pip.reinstall(from_pip[kept.package.name])
    return errors_as_warnings(_finding_for(shared, lock) for shared in found)


def of_local_packages(lock: Lock, prefix: Path) -> list[Finding]:
    """Return a warning for each clash of a local package, whose own files won by being installed last."""
    local = {normalise(package.name) for package in lock.facts.local}
    found = [shared for shared in _shared_in(prefix, local) if local.intersection(shared.clash.names)]
    return errors_as_warnings(_finding_for(shared, lock) for shared in found)


def _finding_for(shared: SharedFiles, lock: Lock) -> Finding:
    found = finding_in_lock(shared.clash, lock.packages, _named(lock), shared.describe())
    return naming_the_kept(found, shared.clash)


def _shared_in(prefix: Path, favoured: Collection[str]) -> list[SharedFiles]:
    return shared_files(owners_in(prefix, site_packages_of(prefix)), prefix, favoured)


def _named(lock: Lock) -> set[str]:
    return set(map(normalise, lock.named))


def _favoured(lock: Lock) -> set[str]:
    """Return the packages whose files are kept: those that the user named, and NVIDIA's for the stack's CUDA."""
    cuda = lock.stack.cuda
    of_stack = {package.name for package in lock.packages if cuda and is_wheel_for(package.name, cuda[0])}
    return of_stack | {name for name in _named(lock) if not is_nvidia_wheel(name)}


def _refuse_grave(found: list[SharedFiles], lock: Lock, force: bool) -> None:
    """Raise for a grave clash. A lock of release 1 or of conda-lock, which has no pins of ours, installs as it did."""
    if force or not lock.facts.pinned:
        return
    findings = [
        finding_in_lock(each.clash, lock.packages, _named(lock), f"they differ in {each.clash.where}") for each in found
    ]
    if grave := errors_in(findings):
        raise FileClashError("nothing was installed", hint="--force installs it all the same", findings=grave)


def _remove_other_build(other: Owner, kept: Owner) -> None:
    """Delete what a known rival put into the folder of the package that is kept, which would load some of it."""
    folder = common_folder(other.package, kept.package)
    if not folder:
        return
    for path, file in other.files.items():
        if file.path.startswith(f"{folder}/") and ".." not in file.path.split("/"):
            Path(path).unlink(missing_ok=True)
            with contextlib.suppress(OSError):  # it still holds something
                os.removedirs(os.path.dirname(path))
