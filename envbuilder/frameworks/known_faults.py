"""Rules on faults that no binary shows: those that were reported, and those that a run or a rehearsal met."""

from collections.abc import Iterator

from envbuilder.catalog.model import Build, Defect
from envbuilder.catalog.rehearsals import Rehearsal, speaking_for
from envbuilder.frameworks.case import Case
from envbuilder.model.findings import Finding, finding
from envbuilder.model.specifiers import satisfies
from envbuilder.model.versions import Numbers, show


def _pypi_build(case: Case) -> Build | None:
    """Return the case's build if it is PyPI's own, of which alone these faults are known."""
    build = case.gpu_build
    return build if build and build.source == "pypi" and not case.is_borrowed else None


def known_defects(case: Case) -> Iterator[Finding]:
    """Find the catalogue's defects of PyPI's build, and a stack that failed when it was run."""
    build = _pypi_build(case)
    if not build:
        return
    for defect in case.section.defects:
        if _is_in_stack(defect, case, build) and _shows_on_machine(defect, case):
            yield _defect_finding(defect, case.stack.is_activated)
    run = case.section.run_of(case.stack.as_whole(), build.platform)
    if run and run.status == "failed":
        message = f"{case.stack} failed when it was installed and run: {run.detail}"
        yield finding(
            "stack-failed-run", "error", message, f"choose another Python or {build.title}", f"run on {run.date}"
        )


def _meets(version: Numbers | None, specifier: str) -> bool:
    """Return whether a version meets a condition. An unknown one meets only the empty condition."""
    return not specifier or (bool(version) and satisfies(show(version or ()), specifier))


def _is_in_stack(defect: Defect, case: Case, build: Build) -> bool:
    is_of_release = satisfies(case.version, defect.releases) and defect.platform in (None, build.platform)
    return is_of_release and _meets(case.stack.cudnn, defect.cudnn)


def _shows_on_machine(defect: Defect, case: Case) -> bool:
    lacking = {"vmm": any(gpu.has_vmm is False for gpu in case.used_gpus), "nvml": case.machine.has_nvml is False}
    return (
        defect.system in (None, case.machine.os)
        and (not defect.without or lacking[defect.without])
        and _meets(case.driver_cuda, defect.driver_cuda)
        and _meets(case.machine.glibc, defect.glibc)
        and (not defect.capabilities or any(_meets(capability, defect.capabilities) for capability in case.gpus))
    )


def _defect_finding(defect: Defect, is_activated: bool) -> Finding:
    found = Finding(defect.code, defect.cause, defect.severity, defect.message, defect.fix, (defect.evidence,))
    if is_activated and defect.is_remedied:
        return found._replace(severity="note", fix="none needed: envbuilder's activation mends it")
    if is_activated and not defect.is_installable:
        return found._replace(severity="error")
    return found


def rehearsal_of(case: Case, capability: Numbers) -> Rehearsal | None:
    """Return the rehearsal of the case's minor release that holds for one of its GPUs under its driver."""
    build = _pypi_build(case)
    if not build or build.platform != "linux-64":
        return None
    return speaking_for(case.section.rehearsals.get((build.minor, capability), ()), case.driver_cuda)


def failed_rehearsals(case: Case) -> Iterator[Finding]:
    """Find GPUs on which the release failed its rehearsal."""
    for capability, gpu in case.gpus.items():
        rehearsal = rehearsal_of(case, capability)
        if rehearsal and rehearsal.status == "failed":
            message = f"{case.name} failed its rehearsal for the {gpu.in_prose}: {rehearsal.detail}"
            evidence = f"rehearsed on {rehearsal.date}, over a simulated driver for CUDA {show(rehearsal.driver_cuda)}"
            yield finding("stack-failed-rehearsal", "error", message, case.replan, evidence)
