"""Rules on what the GPUs, the driver and the host can run."""

from __future__ import annotations

from collections.abc import Iterator

from envbuilder.catalog.model import Build, GpuCode, Library
from envbuilder.cuda.gpu_code import support
from envbuilder.machine import drivers
from envbuilder.machine.model import Gpu, Machine
from envbuilder.model.findings import Finding, Severity, finding
from envbuilder.model.versions import Driver, Numbers, at_least, numbers, show
from envbuilder.selection.case import Case
from envbuilder.selection.stack import accepts_cudnn, allowed_wheels, made_for

_REPLAN = "`envbuilder plan` chooses a stack that suits this machine"


def _update(machine: Machine, driver: Driver | None) -> str:
    last = drivers.last_driver(machine)
    if driver is None:
        return f"update the driver; {_REPLAN}"
    if last and driver.parts[0] > last:
        return f"no driver for this GPU is new enough ({last} is its last); {_REPLAN}"
    inside = " (on Windows, not inside WSL)" if machine.os == "wsl" else ""
    return f"update the driver{inside} to {driver} or later" + (f", but not past branch {last}" if last else "")


def _best_cuda(case: Case) -> Numbers | None:
    """The driver's CUDA or, for an unknown driver, that of the last one that these GPUs can have."""
    last = drivers.last_driver(case.machine)
    if case.machine.driver or case.driver_cuda or not last:
        return case.driver_cuda
    return drivers.cuda_of(Driver((last,), str(last)), case.machine.os) or (6, 5)


def driver_runs_toolkit(case: Case) -> Iterator[Finding]:
    machine, cuda, ceiling = case.machine, case.cuda, _best_cuda(case)
    if not cuda:
        return
    floor = drivers.floor(cuda, machine.os)
    # A forward-compatibility package makes the driver report more than its number implies.
    lifted = machine.driver and (machine.max_cuda or ()) > (drivers.cuda_of(machine.driver, machine.os) or ())
    too_low = ceiling is not None and ceiling < (cuda[:1] if cuda[0] >= 11 else cuda[:2])
    if too_low or (floor and machine.driver and not lifted and not at_least(machine.driver.parts, floor.parts)):
        has = f"driver {machine.driver}" if machine.driver else "the driver"
        message = f"CUDA {show(cuda[:2])} needs driver {floor or 'a newer one'} or later; {has} is too old"
        message += f" (it runs CUDA {show(ceiling)} at most)" if too_low and ceiling else ""
        severity = "error" if case.stack.cuda else case.fatal
        yield finding("driver-below-floor", severity, message, _update(machine, floor), drivers.source())


def driver_knows_gpus(case: Case) -> Iterator[Finding]:
    driver = case.machine.driver
    for capability, gpu in case.gpus.items():
        era = drivers.generation(capability)
        # A probe has seen this driver run this GPU, which beats the table.
        if driver and not case.machine.probed and driver.parts[0] < era.first_driver:
            message = f"driver {driver} is older than the {gpu}, which needs branch {era.first_driver} or later"
            fix = _update(case.machine, Driver((era.first_driver,), str(era.first_driver)))
            yield finding("driver-predates-gpu", "error", message, fix, drivers.source())
        elif driver and not case.machine.probed and era.dropped and driver.parts[0] >= era.dropped:
            message = f"driver {driver} no longer supports the {gpu}"
            fix = f"install driver branch {era.last_driver}, the last for {era.name} GPUs"
            yield finding("driver-dropped-gpu", "error", message, fix, drivers.source())
        elif case.driver_cuda and era.last_cuda and case.driver_cuda > era.last_cuda:
            message = f"the driver reports CUDA {show(case.driver_cuda)}, but the {gpu} stops at {show(era.last_cuda)}"
            fix = f"do not install a toolkit later than {show(era.last_cuda)}"
            yield finding("driver-cuda-above-gpu", "note", message, fix, drivers.source())


def _code(
    case: Case, part: str, name: str, code: GpuCode, gpu: Gpu, evidence: str, jit: Severity | None
) -> Iterator[Finding]:
    """`part` starts the finding's code. `jit` is how much running on PTX matters; None if it does not work."""
    how = support(code, gpu.capability or ())
    if how == "native":
        return
    proof = (f"{name} holds {code}", evidence)
    fatal = case.fatal if part == "tensorflow" else "error"
    ceiling = _best_cuda(case)
    if how == "too-old":
        yield finding(f"{part}-gpu-too-old", fatal, f"{name} has no code for the {gpu}", _REPLAN, *proof)
    elif how == "too-new" or jit is None:
        message = f"{name} has no code that runs on the {gpu}, which is newer"
        yield finding(f"{part}-gpu-too-new", fatal, message, _REPLAN, *proof)
    elif ceiling and drivers.isa_of(ceiling) < code.isa:
        message = (
            f"{name} has only PTX {show(code.isa)} for the {gpu}; the driver compiles {show(drivers.isa_of(ceiling))}"
        )
        fix = _update(case.machine, drivers.first_driver_for_isa(code.isa, case.machine.os))
        yield finding("ptx-newer-than-driver", fatal, message, fix, *proof, drivers.source())
    else:
        message = f"{name} has no native code for the {gpu}, so the driver compiles it at first use"
        message += ", which can take 30 minutes" if jit == "warning" else ""
        fix = "keep the compiled code with CUDA_CACHE_MAXSIZE=4294967296, as envbuilder's activation does"
        fix = fix if jit == "warning" else "none needed"
        yield finding("runs-on-jit" if jit == "warning" else "some-kernels-on-jit", jit, message, fix, *proof)


def tensorflow_code(case: Case) -> Iterator[Finding]:
    build, is_noted = case.build, False
    if not (build and build.code):
        return
    for gpu in case.gpus.values():
        main = list(_code(case, "tensorflow", case.name, build.code, gpu, build.evidence, "warning"))
        yield from main
        if build.embedded and not any(item.severity == "error" for item in main):
            name = f"the elementwise part of {case.name}"
            for item in _code(case, "tensorflow", name, build.embedded, gpu, build.evidence, "note"):
                if item.severity != "note" or not (main or is_noted):
                    is_noted |= item.severity == "note"
                    yield item


def cudnn_code(case: Case) -> Iterator[Finding]:
    build, library = case.build, case.cudnn
    if library:
        # Only cuDNN 9 for CUDA 12 and later is promised to run on GPUs newer than itself; 7 returns wrong numbers.
        jit: Severity | None = "warning" if numbers(library.version) >= (9,) and library.cuda >= (12,) else None
        name = f"cuDNN {show(case.stack.cudnn or ())}"
        for gpu in case.gpus.values():
            yield from _code(case, "cudnn", name, library.code, gpu, library.evidence, jit)
    elif build and case.gpus and len(case.stack.cudnn or ()) < 2:
        known = [x for x in case.catalog.libraries if x.kind == "cudnn" and made_for(x, build.cuda)]
        options = [x for x in known if accepts_cudnn(build, numbers(x.version))]
        newest = next(iter(allowed_wheels(case.catalog, build, "cudnn")), None)
        for capability, gpu in case.gpus.items():
            fitting = [x for x in options if support(x.code, capability) == "native"]
            if options and not fitting:
                name = f"every cuDNN that {case.name} accepts"
                jit = "warning" if build.cudnn >= (9,) else None
                yield from _code(case, "cudnn", name, options[0].code, gpu, options[0].evidence, jit)
            elif newest and fitting and support(newest.code, capability) == "too-old" and not case.stack.activated:
                message = f"pip would add cuDNN {newest.version} to {case.name}, and that has no code for the {gpu}"
                fix = f"pip install {newest.package}=={fitting[0].version}"
                yield finding("cudnn-unpinned", "warning", message, fix, newest.evidence)


def toolkit_code(case: Case) -> Iterator[Finding]:
    if not case.cuda:
        return
    for capability, gpu in case.gpus.items():
        era, name = drivers.generation(capability), f"CUDA {show(case.cuda[:2])}"
        if era.last_cuda and case.cuda[:2] > era.last_cuda:
            message = f"{name} does not support the {gpu}; {show(era.last_cuda)} is the last that does"
            yield finding("toolkit-dropped-gpu", "error", message, _REPLAN, drivers.source())
            continue
        if case.cublas:
            yield from _code(
                case, "cublas", f"cuBLAS of {name}", case.cublas.code, gpu, case.cublas.evidence, "warning"
            )
        if case.cuda[0] < era.first_cuda[0]:
            message = f"{name} is older than the {gpu}: {era.name} came with CUDA {show(era.first_cuda)}"
            yield finding("toolkit-predates-gpu", "warning", message, _REPLAN, drivers.source())


def host(case: Case) -> Iterator[Finding]:
    machine, build = case.machine, case.build
    if machine.os == "macos" or machine.arch not in (None, "x86_64"):
        where = "macOS" if machine.os == "macos" else f"{machine.arch} processors"
        fix = "plan and lock for an x86-64 machine with --gpu and --driver, and install there"
        fix += "" if machine.os == "macos" else "; here, use NVIDIA's own TensorFlow container or JetPack wheel"
        message = f"neither PyPI nor conda-forge has a TensorFlow with NVIDIA GPU code for {where}"
        yield finding("platform-without-gpu-build", "error", message, fix)
    if not build:
        return
    if machine.avx is False and build.minor >= (1, 6) and build.source == "pypi":
        fix = "use conda-forge's build (--source conda); in a virtual machine, pass the host's CPU type through"
        message = f"{case.name} needs AVX instructions, which this processor lacks"
        yield finding("cpu-lacks-avx", case.fatal, message, fix, "documented: TensorFlow 1.6 release notes")
    # Wheels say in their names which glibc they need. A library that came another way may need another.
    parts: list[Build | Library] = [
        build,
        *(x for x in (case.cudnn, case.cublas) if x and case.stack.activated and build.recipe == "wheels"),
    ]
    part = max(parts, key=lambda part: part.glibc)
    if machine.glibc and machine.glibc < part.glibc:
        message = f"{part.package} {part.version} needs glibc {show(part.glibc)}; the machine has {show(machine.glibc)}"
        yield finding(
            "glibc-too-old", case.fatal, message, f"use a newer system or a container; {_REPLAN}", part.evidence
        )
