"""Rules on whether the driver runs the toolkit and knows the GPUs."""

from collections.abc import Iterator

from envbuilder.cuda.case import CudaCase
from envbuilder.machine import drivers
from envbuilder.machine.model import Machine
from envbuilder.model.findings import Finding, finding
from envbuilder.model.versions import Driver, at_least, show

WSL_STEPS = (
    "in PowerShell run `wsl --install`, keep NVIDIA's Windows driver up to date and install none inside WSL, "
    "then run `envbuilder create` in the WSL terminal"
)


def driver_runs_toolkit(case: CudaCase) -> Iterator[Finding]:
    """Find a driver that is too old for the stack's CUDA."""
    machine, cuda, ceiling = case.machine, case.cuda, case.cuda_ceiling
    if not cuda:
        return
    floor = drivers.floor(cuda, machine.os)
    # From CUDA 11, a driver runs every toolkit of its major.
    needed = cuda[:1] if cuda[0] >= 11 else cuda[:2]
    is_above_ceiling = ceiling is not None and ceiling < needed
    if not is_above_ceiling and not _is_below(machine, floor):
        return
    driver = f"driver {machine.driver}" if machine.driver else "the driver"
    message = f"CUDA {show(cuda[:2])} needs driver {floor or 'a newer one'} or later; {driver} is too old"
    if is_above_ceiling and ceiling:
        message += f" (it is made for CUDA {show(ceiling)})"
    severity = "error" if case.stack.cuda else case.build_severity
    yield finding("driver-below-floor", severity, message, how_to_update(case, floor), drivers.citation())


def _is_below(machine: Machine, floor: Driver | None) -> bool:
    """Return whether the driver's number is below `floor`, and no forward-compatibility package makes up for it."""
    if not (machine.driver and floor):
        return False
    implied = drivers.cuda_of(machine.driver, machine.os) or ()
    has_compatibility_package = machine.max_cuda is not None and machine.max_cuda > implied
    return not has_compatibility_package and not at_least(machine.driver.parts, floor.parts)


def driver_knows_gpus(case: CudaCase) -> Iterator[Finding]:
    """Find a driver from before or after a GPU's time, or one whose CUDA the GPU cannot use."""
    # A probe has seen this driver run these GPUs, which beats the table.
    driver = None if case.machine.probed else case.machine.driver
    for capability, gpu in case.gpus.items():
        era = drivers.generation(capability)
        if driver and driver.parts[0] < era.first_driver:
            message = (
                f"driver {driver} is older than the {gpu.in_prose}, which needs branch {era.first_driver} or later"
            )
            fix = how_to_update(case, Driver.of_branch(era.first_driver))
            yield finding("driver-predates-gpu", "error", message, fix, drivers.citation())
        elif driver and era.dropped and driver.parts[0] >= era.dropped:
            message = f"driver {driver} no longer supports the {gpu.in_prose}"
            fix = f"install driver branch {era.last_driver}, the last for {era.name} GPUs"
            yield finding("driver-dropped-gpu", "error", message, fix, drivers.citation())
        elif case.driver_cuda and era.last_cuda and case.driver_cuda > era.last_cuda:
            reported, last = show(case.driver_cuda), show(era.last_cuda)
            message = f"the driver reports CUDA {reported}, but the {gpu.in_prose} stops at {last}"
            fix = f"do not install a toolkit later than {last}"
            yield finding("driver-cuda-above-gpu", "note", message, fix, drivers.citation())


def how_to_update(case: CudaCase, needed: Driver | None) -> str:
    """Return the fix for a driver that is older than `needed`."""
    machine = case.machine
    if needed is None:
        return f"update the driver; {case.replan}"
    last_branch = drivers.last_driver(machine)
    if last_branch and needed.parts[0] > last_branch:
        return f"no driver for this GPU is new enough ({last_branch} is its last); {case.replan}"
    where = " (on Windows, not inside WSL)" if machine.os == "wsl" else ""
    limit = f", but not past branch {last_branch}" if last_branch else ""
    return f"update the driver{where} to {needed} or later{limit}"
