"""Install exactly a lock into an empty prefix."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from envbuilder.environment import activation, clashes, inventory, local_code
from envbuilder.environment.conda_install import CondaInstaller
from envbuilder.environment.downloads import Downloads, artifact_of, unpacked_mark
from envbuilder.environment.generation import Generation, Record
from envbuilder.environment.layout import lock_copy_of
from envbuilder.environment.pip_install import PipInstaller
from envbuilder.environment.proofs import forget_proofs
from envbuilder.locking.lockfile import Lock
from envbuilder.locking.packages import LockedPackage, managed_by
from envbuilder.model.errors import PackageError
from envbuilder.model.findings import Finding
from envbuilder.registry.settings import Settings
from envbuilder.system.processes import Background, gather
from envbuilder.system.progress import Progress

_SLOW_TO_UNPACK = 100_000_000  # bytes


class Built(NamedTuple):
    """A new build, and what is to be said of the files that its packages share."""

    generation: Generation
    clashes: list[Finding]


def missing_from_cache(lock: Lock) -> list[LockedPackage]:
    """Return the packages whose files must be downloaded. uv fetches git repositories by itself."""
    return [package for package in lock.packages if not package.is_git and not artifact_of(package).is_cached()]


def refuse_building(lock: Lock) -> None:
    """Raise if installing a lock would build any package from source."""
    sources = [package for package in managed_by("pip", lock.packages) if not package.is_wheel]
    if names := [each.name for each in sources] + [each.name for each in lock.facts.local]:
        hint = "leave --no-build out; or look for wheels with `envbuilder lock --upgrade --no-build`"
        raise PackageError(f"--no-build forbids building {', '.join(names)} from source", hint=hint)


def install(
    lock: Lock,
    missing: Sequence[LockedPackage],
    prefix: Path,
    root: Path,
    settings: Settings,
    progress: Progress,
    force: bool = False,
) -> Built:
    """Download `missing`, install the lock at `prefix`, and record the build. `root` is the project's folder.

    The local packages are left to `add_local_packages`. `force` accepts a grave clash of files.
    """
    conda = CondaInstaller(lock, prefix, settings, progress)
    pip = PipInstaller(lock, prefix, root, settings, progress)
    downloads = Downloads(missing, lock, settings, progress)
    try:
        _install_as_they_arrive(lock.packages, downloads, conda, pip)
    except BaseException as error:
        downloads.cancel(error)
        raise

    conda.finish_records()
    shared = clashes.settle(lock, prefix, pip, force)
    activation.prepare(prefix, lock.variables, lock.stack)
    lock_copy_of(prefix).write_text(lock.text, encoding="utf-8")
    inventory.take_inventory(prefix)
    fingerprints = local_code.fingerprints_of_absent(lock.facts.local)
    record = Record(lock.digest, lock.stack, lock.platform, lock.variables, fingerprints, choice=lock.choice)
    generation = Generation(prefix, record)
    generation.save()
    return Built(generation, shared)


def add_local_packages(generation: Generation, root: Path, settings: Settings, progress: Progress) -> list[Finding]:
    """Install the local packages into a build that lacks them, and return their clashes with other packages.

    The record says so last, so a kill is mended later.
    """
    lock, prefix = generation.lock, generation.prefix
    began = time.time()
    forget_proofs(prefix)
    PipInstaller(lock, prefix, root, settings, progress).install_local()
    inventory.take_inventory(prefix)
    generation.record.local_code = local_code.fingerprints_as_built(lock.facts.local, root, prefix, began)
    generation.save()
    return clashes.of_local_packages(lock, prefix)


def _install_as_they_arrive(
    packages: Sequence[LockedPackage], downloads: Downloads, conda: CondaInstaller, pip: PipInstaller
) -> None:
    """Install the packages. Wheels need only Python, so they go in while conda's large ones are still unpacking."""
    conda_packages = managed_by("conda", packages)
    pip_packages = managed_by("pip", packages)
    late = [package for package in conda_packages if _is_worth_deferring(package)]
    early = [package for package in conda_packages if package not in late]

    def install_late_conda() -> None:
        downloads.wait(late)
        if late:
            conda.install(conda_packages, new=late)

    def install_pip() -> None:
        downloads.wait(pip_packages)
        pip.install(pip_packages)

    downloads.wait(early)
    conda.install(early, new=early)
    calls = [Background(install_late_conda), Background(install_pip)]
    activation.load_templates()
    gather(calls)


def _is_worth_deferring(package: LockedPackage) -> bool:
    """Return whether a conda package is slow to unpack, and the wheels need not wait for it."""
    is_slow = package.size > _SLOW_TO_UNPACK and not unpacked_mark(package).exists()
    # uv must see every Python package that conda has, or it might write over one that is still to come.
    is_python_package = any(spec.startswith("python") for spec in package.depends)
    return is_slow and not is_python_package
