"""Rules on whether a binary holds code that a GPU can run: any binary, then cuDNN and the toolkit."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from envbuilder.catalog.model import GpuCode
from envbuilder.cuda.case import CudaCase
from envbuilder.cuda.driver_rules import how_to_update
from envbuilder.cuda.gpu_code import gpus_served_by, support
from envbuilder.machine import drivers
from envbuilder.machine.model import Gpu
from envbuilder.model.findings import Finding, RawFact, Severity, finding
from envbuilder.model.versions import show

# What it means that a binary has only PTX for a GPU: it starts slowly, starts quickly, or does not work.
OnPtx = Literal["slow", "quick", "fails"]


class MismatchCodes(NamedTuple):
    """The codes of the findings for a GPU that is older, or newer, than all that a binary holds."""

    too_old: str
    too_new: str


CUDNN_CODES = MismatchCodes("cudnn-gpu-too-old", "cudnn-gpu-too-new")
CUBLAS_CODES = MismatchCodes("cublas-gpu-too-old", "cublas-gpu-too-new")


class JudgedCode(NamedTuple):
    """A binary's GPU code, and how to speak of it."""

    name: str
    code: GpuCode
    evidence: str
    codes: MismatchCodes
    on_ptx: OnPtx = "slow"
    severity: Severity = "error"  # of its not running


def judge_code(case: CudaCase, binary: JudgedCode, gpu: Gpu) -> Finding | None:
    """Say why a binary does not run natively on a GPU; None if it does."""
    name, code = binary.name, binary.code
    how = support(code, gpu.capability or ())
    if how == "native":
        return None
    evidence = (
        f"{name} has native code for {gpus_served_by(code, but_not=gpu.capability)}",
        RawFact(f"{name} holds {code}"),
        RawFact(binary.evidence),
    )
    if how == "too-old":
        return finding(
            binary.codes.too_old, binary.severity, f"{name} has no code for the {gpu.in_prose}", case.replan, *evidence
        )
    if how == "too-new" or binary.on_ptx == "fails":
        message = f"{name} has no code that runs on the {gpu.in_prose}, which is newer"
        return finding(binary.codes.too_new, binary.severity, message, case.replan, *evidence)
    ceiling = case.cuda_ceiling
    if ceiling and drivers.isa_of(ceiling) < code.isa:
        message = f"{name} must be compiled for the {gpu.in_prose} by the driver, which is too old to do that"
        if not case.machine.driver and (last_branch := drivers.last_driver(case.machine)):
            message += f" (the oldest GPU here allows no driver past branch {last_branch})"
        versions = RawFact(f"the driver compiles PTX up to ISA {show(drivers.isa_of(ceiling))}")
        fix = how_to_update(case, drivers.first_driver_for_isa(code.isa, case.machine.os))
        return finding(
            "ptx-newer-than-driver", binary.severity, message, fix, *evidence, versions, RawFact(drivers.citation())
        )
    message = f"{name} has no native code for the {gpu.in_prose}, so the driver compiles it at first use"
    if binary.on_ptx == "quick":
        return finding("some-kernels-on-jit", "note", message, "none needed", *evidence)
    fix = "keep the compiled code with CUDA_CACHE_MAXSIZE=4294967296, as envbuilder's activation does"
    return finding("runs-on-jit", "warning", f"{message}, which can take 30 minutes", fix, *evidence)


def cudnn_code(case: CudaCase) -> Iterator[Finding]:
    """Find GPUs that the stack's cuDNN does not run on."""
    library = case.cudnn
    if not library:
        return
    # Only cuDNN 9 for CUDA 12 and later is promised to run on GPUs newer than itself; 7 returns wrong numbers.
    on_ptx: OnPtx = "slow" if library.release >= (9,) and library.cuda >= (12,) else "fails"
    binary = JudgedCode(f"cuDNN {show(case.stack.cudnn)}", library.code, library.evidence, CUDNN_CODES, on_ptx)
    for gpu in case.gpus.values():
        if found := judge_code(case, binary, gpu):
            yield found


def toolkit_code(case: CudaCase) -> Iterator[Finding]:
    """Find GPUs from before or after the toolkit's time, and those that its cuBLAS does not run on."""
    if not case.cuda:
        return
    name = f"CUDA {show(case.cuda[:2])}"
    for capability, gpu in case.gpus.items():
        era = drivers.generation(capability)
        if era.last_cuda and case.cuda[:2] > era.last_cuda:
            message = f"{name} does not support the {gpu.in_prose}; {show(era.last_cuda)} is the last that does"
            yield finding("toolkit-dropped-gpu", "error", message, case.replan, drivers.citation())
            continue
        if case.cublas:
            cublas = JudgedCode(f"cuBLAS of {name}", case.cublas.code, case.cublas.evidence, CUBLAS_CODES)
            if found := judge_code(case, cublas, gpu):
                yield found
        if case.cuda[0] < era.first_cuda[0]:
            message = f"{name} is older than the {gpu.in_prose}: {era.name} came with CUDA {show(era.first_cuda)}"
            yield finding("toolkit-predates-gpu", "warning", message, case.replan, drivers.citation())
