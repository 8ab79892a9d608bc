"""Find the machines that an environment is to be built for."""

from collections.abc import Iterable

from envbuilder.frameworks.catalog import load_catalog
from envbuilder.locking.lockfile import DEFAULT_GLIBC
from envbuilder.machine.host import host_platform
from envbuilder.machine.live import host_system
from envbuilder.machine.model import Machine
from envbuilder.machine.source import MachineSource
from envbuilder.model.errors import WrongHostError
from envbuilder.model.findings import errors_in
from envbuilder.model.stack import PartialStack
from envbuilder.selection.rules import judge
from envbuilder.system.progress import Progress


def detect_targets(
    source: MachineSource, project_has_targets: bool, progress: Progress, own_targets: Iterable[Machine] = ()
) -> dict[str, Machine]:
    """Return the machines to build for; none where there is no GPU.

    A host that can hold no GPU build is refused, unless the source or `own_targets` has a CPU target for it.
    """
    progress.step("Detecting the GPU")
    load_catalog()  # while the driver is still being asked
    host = host_of(source)
    if not _is_served_by(host, [*source.described.values(), *own_targets]):
        _refuse_unfit_host(host)
    targets = source.targets(project_has_targets)
    for machine in (targets or source.all_machines).values():
        progress.note(str(machine))
    return cap_glibc_to_host(targets, host)


def host_of(source: MachineSource) -> Machine:
    """Return the machine that builds. Its driver is asked only if the command is about it."""
    return host_system() if source.is_elsewhere else source.execution_host


def has_old_glibc(host: Machine) -> bool:
    """Return whether the host could not load what is locked by default."""
    return host.glibc is not None and host.glibc < DEFAULT_GLIBC


def cap_glibc_to_host(targets: dict[str, Machine], host: Machine) -> dict[str, Machine]:
    """Return `targets` with glibc lowered to an old host's, since the environment must also load where it is built."""
    if not host.glibc or not has_old_glibc(host):
        return targets
    return {name: each._replace(glibc=min(each.glibc or host.glibc, host.glibc)) for name, each in targets.items()}


def first_targets(detected: dict[str, Machine], host: Machine) -> dict[str, Machine]:
    """Return the targets for an environment that has none. An old login node needs one even without a GPU."""
    if detected or not has_old_glibc(host):
        return detected
    return {"any-gpu": Machine(os="linux", glibc=host.glibc)}


def _is_served_by(host: Machine, targets: Iterable[Machine]) -> bool:
    """Return whether one of the targets is a CPU target with the host's system and processor."""
    return any(each.is_cpu_only and (each.platform, each.arch) == (host_platform(), host.arch) for each in targets)


def _refuse_unfit_host(host: Machine) -> None:
    """Raise if no GPU build exists for this system, since a CPU build is never installed in its place."""
    system_alone = host.with_any_driver()._replace(gpus=())
    if errors := errors_in(judge(system_alone, PartialStack(), load_catalog())):
        hint = "`plan`, `lock`, `check`, `export`, `bundle` and `doctor --log` all work here, for other machines"
        if host.arch == "aarch64":
            hint = f"to work on the CPU here: envbuilder create --gpu none --add-target\n{hint}"
        raise WrongHostError("an environment cannot be built on this machine", hint=hint, findings=errors)
