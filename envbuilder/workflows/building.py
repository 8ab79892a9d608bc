"""`install`, which is also the second half of `create`: from a lock to a verified environment."""

from __future__ import annotations

import contextlib
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from envbuilder.catalog.loader import load
from envbuilder.environment import lookup, mutex
from envbuilder.environment.generation import Generation, Pending
from envbuilder.environment.layout import OWN_FOLDER
from envbuilder.environment.store import Environment
from envbuilder.locking import lockset
from envbuilder.locking.lockfile import DEFAULT_GLIBC, LOCK_NAME, Lock
from envbuilder.locking.lockset import LockSet
from envbuilder.locking.match import Match, best_lock, host_platform, host_system, refuse_unfit_host
from envbuilder.machine.model import Machine
from envbuilder.machine.source import MachineSource
from envbuilder.model.errors import MissingLockError, StaleLockError, UnsuitedLockError, WrongHostError
from envbuilder.model.findings import Finding, errors_as_warnings, errors_in, finding
from envbuilder.project.manifest import DEFAULT_NAME, Manifest, check_name, find_manifest
from envbuilder.system import files
from envbuilder.system.progress import SILENT, Progress
from envbuilder.system.storage import storage_errors
from envbuilder.system.textio import read_project_file
from envbuilder.verify.result import Outcome, combine
from envbuilder.workflows import proving
from envbuilder.workflows.inspection import inspect

if TYPE_CHECKING:
    from envbuilder.environment.bundle import Bundle


class InstallOptions(NamedTuple):
    verify: bool = True
    force: bool = False  # install a lock that does not suit, or is stale
    rebuild: bool = False
    prefix: Path | None = None
    timeout: float | None = None
    offline: bool = False
    kernel: bool = False


def install(
    name: str | None,
    site: MachineSource,
    options: InstallOptions,
    progress: Progress = SILENT,
    lock_file: Path | None = None,
    bundle_file: Path | None = None,
    manifest: Manifest | None = None,
) -> Outcome:
    """Install a lock as it is, and verify it. This never solves, and never writes in the project."""
    manifest, platform = manifest or find_manifest(), host_platform()
    with contextlib.ExitStack() as stack:
        bundle = None
        if bundle_file:
            from envbuilder.environment.bundle import Bundle

            bundle = stack.enter_context(Bundle(bundle_file))
            options = options._replace(offline=True)
            locks = lockset.locks_in(bundle.texts, bundle_file, platform)
            found = LockSet(check_name(name or bundle.name), manifest, {}, locks)
        elif lock_file:
            lock_file = lock_file / LOCK_NAME if lock_file.is_dir() else lock_file
            place = lock_file.absolute().parent
            name = check_name(name or (place.name if place.parent.name == "locks" else DEFAULT_NAME))
            found = LockSet(name, manifest, {}, {"": Lock(read_project_file(lock_file), lock_file, platform)})
        else:
            found = read_installable(manifest, name, options.force)
        machines = detect(site, has_targets=True, is_open=False, progress=progress)
        if outcome := reuse(found, site, machines, options, progress):
            return outcome
        with mutex.working_in(manifest.root, progress):
            matches = matching_groups(found, site, machines, options)
            return build(found, matches, site, options, progress, is_saved=True, bundle=bundle)


def read_installable(manifest: Manifest, name: str | None, force: bool = False) -> LockSet:
    """A project's locks, if they can be trusted."""
    name = check_name(name) if name is not None else manifest.default_name()
    found = lockset.read_set(manifest, name, host_platform())
    if not found.locks:
        raise MissingLockError(f"there is no lock in {found.folder}", hint=f"envbuilder create {name}")
    if found.is_outdated and not force:
        message = f"the locks of {name} are stale: {'; '.join(found.stale)}"
        fix = f"envbuilder lock {name}"
        raise StaleLockError("nothing was installed", findings=[finding("lock-stale", "error", message, fix)])
    return found


def detect(site: MachineSource, has_targets: bool, is_open: bool, progress: Progress) -> dict[str, Machine]:
    """The machines to build for; none where there is no GPU. `is_open` says that they will become the targets."""
    progress.step("Detecting the GPU")
    load()  # while the driver is still being asked
    host = host_system() if site.described or site.via else site.execution_host
    refuse_unfit_host(host)
    machines = site.targets(has_targets)
    for machine in machines.values() or site.all_machines.values():
        progress.note(str(machine))
    return cap_glibc_to_host(host, machines, is_open)


def cap_glibc_to_host(host: Machine, machines: dict[str, Machine], is_open: bool) -> dict[str, Machine]:
    """What is built here must load here too, so an old login node's C library becomes part of the target."""
    if not host.glibc or host.glibc >= DEFAULT_GLIBC:
        return machines
    machines = machines or ({"any-gpu": Machine(os="linux")} if is_open else {})
    return {
        name: machine._replace(glibc=min(machine.glibc or host.glibc, host.glibc)) for name, machine in machines.items()
    }


def matching_groups(
    found: LockSet, site: MachineSource, machines: dict[str, Machine], options: InstallOptions
) -> list[Match]:
    """The groups to install: the one for each machine, or all that this system can hold where there is no GPU."""
    platform = host_platform()
    locks = {group: lock for group, lock in found.locks.items() if lock.platform == platform}
    add = f"add this machine as a target: envbuilder create {found.name} --add-target{site.flags()}"
    if any(machine.os and machine.platform != platform for machine in machines.values()):
        hint = f"write its locks here with `envbuilder lock {found.name}{site.flags()}`, and install them there"
        raise WrongHostError(f"this is a {platform} machine, and the one described is not", hint=hint)
    if not locks:
        message = (
            f"the locks of {found.name} are for {', '.join(sorted({k.platform for k in found.locks.values()}))} only"
        )
        raise UnsuitedLockError("nothing was installed", findings=[finding("lock-unsuited", "error", message, add)])
    if machines:
        matches = [best_lock(locks, machine) for machine in machines.values()]
    else:
        here = site.execution_host._replace(driver=None, max_cuda=None)
        matches = [best_lock({group: lock}, here) for group, lock in locks.items()]
    for match in matches:
        if errors_in(match.findings) and not options.force:
            lock = locks[match.group]
            message = f"the lock of {found.name} ({lock.stack}) does not suit this machine"
            suits = [f"it was made for {name}: {machine}" for name, machine in lock.targets.items()]
            refusal = finding(
                "lock-unsuited", "error", message, f"{add}\nor install it all the same with --force", *suits
            )
            raise UnsuitedLockError("nothing was installed", findings=[*errors_in(match.findings), refusal])
    return list({match.group: Match(match.group, errors_as_warnings(match.findings)) for match in matches}.values())


def _with_paths_settled(environment: Environment, project: Path, options: InstallOptions) -> Environment:
    """Bring the environment's record of its paths up to date, and give it the --prefix that was asked for."""
    with contextlib.suppress(OSError):  # a read-only home
        environment.renew_claims(project)
    if options.prefix:
        environment.choose_prefix(options.prefix)
    return environment


def _needs_proof(generation: Generation, site: MachineSource, options: InstallOptions) -> bool:
    proof = generation.proof_for(proving.hardware_at(site, generation))
    return options.verify and not (proof and proof.passed)


def _verified(
    environment: Environment,
    match: Match,
    generation: Generation,
    site: MachineSource,
    options: InstallOptions,
    progress: Progress,
) -> Outcome:
    """The outcome for one build: its proof for this hardware, which is made now if it has none."""
    if not _needs_proof(generation, site, options):
        return proving.recorded(environment, match.group, generation, site, match.findings)
    outcome = proving.prove(environment, match.group, generation, site, options.timeout, progress, match.findings)
    proving.remember(generation, site, outcome)
    return outcome


def reuse(
    found: LockSet, site: MachineSource, machines: dict[str, Machine], options: InstallOptions, progress: Progress
) -> Outcome | None:
    """The outcome if nothing must be built or published. It takes no lock, so it works in a read-only home."""
    root = found.manifest.root
    environment = _with_paths_settled(lookup.environment_of(root, found.name), root, options)
    reusable = []
    for match in matching_groups(found, site, machines, options):
        generation = inspect(environment, match.group, found.locks[match.group], site, options.rebuild).reusable
        if not generation or match.group in environment.failed():
            return None
        if environment.usable_path(match.group, generation) == generation.prefix and sys.platform != "win32":
            return None  # its link is missing
        reusable.append((match, generation))
    parts = {}
    for match, generation in reusable:
        with storage_errors():
            parts[match.group] = _verified(environment, match, generation, site, options, progress)
        parts[match.group].changed = False
    outcome = combine(parts)
    outcome.files = found.files
    return outcome


def build(
    found: LockSet,
    matches: list[Match],
    site: MachineSource,
    options: InstallOptions,
    progress: Progress,
    is_saved: bool,
    bundle: Bundle | None = None,
) -> Outcome:
    """Build and verify each group. Nothing is published until all have passed."""
    root = found.manifest.root
    environment = _with_paths_settled(Environment.of(root, found.name), root, options)
    built: dict[str, Generation] = {}
    parts: dict[str, Outcome] = {}
    mended: dict[str, list[Finding]] = {}
    for match in matches:
        group, lock = match.group, found.locks[match.group]
        reusable, mended[group] = inspect(environment, group, lock, site, options.rebuild)
        built[group] = reusable or _install(environment, lock, list(built.values()), options, progress, bundle)
        built[group].record.groups = list(found.locks)
        parts[group] = _verified(environment, match, built[group], site, options, progress)
        if parts[group].failed and not reusable:
            pending = Pending(found.manifest.text, found.texts, found.manifest.file.text, found.as_read)
            built[group].record.pending = None if is_saved else pending
            environment.mark_failed(group, built[group])
    if not any(part.failed for part in parts.values()):
        if not is_saved:
            found.save(progress)
        for group, generation in built.items():
            environment.publish(group, generation)
            parts[group].prefix = environment.usable_path(group, generation)
            parts[group].findings = [*mended[group], *parts[group].findings]
    outcome = combine(parts)
    outcome.files = found.files if is_saved or not outcome.failed else []
    return outcome


def _install(
    environment: Environment,
    lock: Lock,
    siblings: list[Generation],
    options: InstallOptions,
    progress: Progress,
    bundle: Bundle | None,
) -> Generation:
    from envbuilder.environment import downloads, installer
    from envbuilder.registry.settings import load_settings

    progress.step(f"Installing {lock.stack}")
    settings, missing = load_settings(environment.project, options.offline), installer.missing_from_cache(lock)
    downloads.check_space(lock.packages, missing, environment.link(""), progress)
    if bundle:
        bundle.unpack(missing, progress)
        missing = []
    prefix = environment.new_prefix(keep=[generation.prefix for generation in siblings])
    try:
        return installer.install(lock, missing, prefix, environment.project, settings, progress)
    except Exception:
        with contextlib.suppress(OSError):
            files.remove_tree(prefix)
        raise


def write_stamp(path: Path, prefix: Path) -> None:
    """Make `path` a link to a new file in the environment, for make.

    The link leads through its own folder's full path, so it dangles once the environment or the project is gone.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    if sys.platform == "win32" or (path.exists() and not path.is_symlink()):
        path.touch()
        return
    target = prefix / OWN_FOLDER / "stamp"
    target.touch()
    path.unlink(missing_ok=True)
    folder = path.parent.resolve()
    os.symlink(os.path.join(folder, os.path.relpath(target, folder)), path)
