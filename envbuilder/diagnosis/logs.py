"""From a text to its causes: signatures and the rule engine each give suspects, and each checks the other."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from envbuilder.catalog.model import Catalog
from envbuilder.cuda.names import library_files, library_of_file
from envbuilder.diagnosis import facts, libraries, signatures
from envbuilder.diagnosis.signatures import Signature
from envbuilder.frameworks.tensorflow.case import Case
from envbuilder.frameworks.tensorflow.log_gpus import gpus_in_log
from envbuilder.frameworks.tensorflow.releases import FIRST_OPENING_CUDA_LATE
from envbuilder.machine import drivers
from envbuilder.machine.model import Machine
from envbuilder.machine.text import read_machine
from envbuilder.model.findings import Finding, finding
from envbuilder.model.kinds import System
from envbuilder.model.stack import PartialStack
from envbuilder.selection.rules import judge
from envbuilder.system.pasted import Pasted, squash

Scored = tuple[float, Finding]

_GPU_IN_USE = (
    "Created device /job",
    "Created TensorFlow device",
    "Adding visible gpu devices: 0",
    "Loaded cuDNN version",
    "device_type='GPU'",
)
_WORK_DONE = r"/step-?(loss|accuracy|acc)|s/step|tf\.tensor\(|compiledclusterusingxla"
_FAILURE = (
    r"traceback\(mostrecentcalllast\)|segmentationfault|coredumped|checkfailed:|fatalpythonerror|kerneldied|waskilledby"
)
_ERROR_LINE = (
    r"(?m)^\W{0,4}(?:[\w.]{0,80}(?:Error|Exception)(?::| \(|$)|(?i:error|fatal):"
    r"|(?:[\d: .-]{20,30})?[EF](?:\d{4})? .{0,120}\.cc:\d+\])"
)
_MISSING = (
    rf"(?:couldnotloaddynamiclibrary|couldnotloadlibrary|couldnotlocate|couldnotfind(?:thedll\(s\))?|couldn'topencudalibrary"
    rf"|couldnotdlopenlibrary|unabletoloadanyof\{{|dlerror:|error:)'?({facts.LIBRARY})"
)
# These stop TensorFlow before it has a GPU, so a log that shows one in use refutes them.
_BEFORE_THE_GPU = (
    "cuda-version-mismatch",
    "cpu-only-package",
    "windows-native-unsupported",
    "no-driver",
    "no-device-visible",
)
_CERTAIN = ("windows-native-unsupported", "cpu-only-package")


class Diagnosis(NamedTuple):
    machine: Machine
    stack: PartialStack
    findings: list[Finding]  # likeliest cause first


class _Log:
    """What a text shows of how far the program got."""

    def __init__(self, text: str) -> None:
        self.pasted = Pasted(text)
        flat, self.hits = self.pasted.flat, signatures.find(self.pasted)
        self.problems = [(signature, lines) for signature, lines in self.hits if not signature.is_harmless]
        self.has_gpu = bool(signatures.spans(_GPU_IN_USE, flat))
        self.reached_gpu = self.has_gpu or any(signature.on_gpu for signature, _ in self.problems)
        self.crash = self._crash()
        self.went_on = not self.crash and re.search(_WORK_DONE, flat) is not None

    def _crash(self) -> str:
        """A line that shows a failure and is not known noise."""
        noise = [
            phrase for signature in signatures.signatures() if signature.is_harmless for phrase in signature.phrases
        ]
        noise += [phrase for signature, _ in self.problems if signature.soft for phrase in signature.phrases]
        text, lines = self.pasted.text, []
        for found in list(re.finditer(_ERROR_LINE, text))[-200:]:
            if not signatures.spans(noise, squash(text[found.start() : found.end() + 200])):
                lines.append(text[found.start() : found.start() + 300].strip().partition("\n")[0])
        general = re.search(_FAILURE, self.pasted.flat)
        return lines[-1] if lines else self.pasted.quote(*general.span()) if general else ""


def diagnose_text(
    text: str,
    catalog: Catalog,
    machine: Machine | None = None,
    stack: PartialStack | None = None,
    gpu_expected: bool = True,
) -> Diagnosis:
    """`machine` and `stack` are what the caller knows; they win over the text. Nothing is read from this machine."""
    log = _Log(text)
    told = read_machine(log.pasted, [gpus_in_log])
    merged = told._replace(**{key: value for key, value in machine._asdict().items() if value}) if machine else told
    if machine and machine.gpus:
        merged = merged._replace(findings=tuple(f for f in told.findings if f.code != "gpu-unidentified"))
    stack = stack or facts.read_stack(log.pasted)
    case = Case(merged, stack, catalog)
    suspects = [*_missing_libraries(log, case), *_from_rules(log, case)]
    suspects += [(92 if item.severity == "error" else 5, item) for item in merged.findings if item.severity != "note"]
    suspects = [*_explained(suspects, log), *_from_signatures(log, case, suspects), *_from_memory(log, merged)]
    if not gpu_expected:  # the GPU was hidden on purpose
        suspects = [pair for pair in suspects if pair[1].cause not in ("no-driver", "no-device-visible")]
    if not any(item.severity == "error" for _, item in suspects):
        suspects += _unrecognised(
            log, is_blank=not (suspects or log.has_gpu or log.went_on or stack.tensorflow or merged.gpus)
        )
    ranked = [item for _, item in sorted(suspects, key=lambda pair: (pair[1].severity != "error", -pair[0]))]
    return Diagnosis(merged, stack, list({(item.code, item.message): item for item in ranked}.values()))


def _unrecognised(log: _Log, is_blank: bool) -> list[Scored]:
    fix = "run `envbuilder doctor` on that machine, or give the whole log, from the import on"
    if log.crash:
        return [
            (
                100,
                finding(
                    "not-recognised",
                    "warning",
                    "not recognised: this failure is none that envbuilder knows",
                    fix,
                    log.crash,
                ),
            )
        ]
    return [
        (0, finding("not-recognised", "note", "not recognised: the text shows nothing of TensorFlow or a GPU", fix))
    ] * is_blank


def _missing_libraries(log: _Log, case: Case) -> Iterator[Scored]:
    pasted, stack = log.pasted, case.stack
    opened, by_stem = facts.opened_libraries(pasted), dict[str | None, Scored]()
    matches = [*re.finditer(_MISSING, pasted.flat), *re.finditer(rf"({facts.LIBRARY}):cannotopenshared", pasted.flat)]
    for found in matches[:500]:
        name, after = found[1], pasted.flat[found.end() : found.end() + 20]
        stem = library_of_file(name)
        system: System = "windows" if name.endswith(".dll") else "linux"
        # "11" alone does not say which cuSOLVER is there.
        present = library_files(stack.cuda, stack.cudnn, system)
        instead = None if stack.cuda == (11,) and stem == "cusolver" else present.get(stem or "")
        if (
            name in ("libcusolver.so.10", "cusolver64_10.dll")
            and not instead
            and any("blas" in n and "11" in n for n in opened)
        ):
            instead = name.replace("10", "11")  # the rest of CUDA 11 is there, so it is 11.1 or later
        if stem and stem.startswith("cudnn_cnn") and system == "windows" and re.match(r"\.errorcode(126|193)", after):
            name = "zlibwapi.dll" if (stack.cudnn or (8, 3)) >= (8, 3) else name  # Windows names the importer
        if name in opened or (log.went_on and log.has_gpu) or (log.has_gpu and stem == "cudart"):
            continue
        if item := libraries.missing_library(name, instead, pasted.quote(*found.span())):
            weight = {"no-driver": 93, "system-library": 94, "missing-library": 80}.get(item.cause, 89)
            by_stem.setdefault(stem or name, (weight, item))
    # Seven missing libraries are one problem.
    merged: dict[str, Scored] = {}
    for score, item in by_stem.values():
        first = merged.setdefault(item.code, (score, item))[1]
        merged[item.code] = score, first._replace(evidence=tuple(dict.fromkeys(first.evidence + item.evidence))[:4])
    yield from merged.values()


def _from_rules(log: _Log, case: Case) -> Iterator[Scored]:
    is_healthy = (log.has_gpu or log.went_on) and not log.crash and all(signature.soft for signature, _ in log.problems)
    jit_notice = next((lines for signature, lines in log.hits if signature.code == "log-jit-notice"), None)
    for item in [*libraries.overlapping(facts.packages_in(log.pasted)), *judge(case.machine, case.stack, case.catalog)]:
        is_refuted = log.reached_gpu and item.cause in _BEFORE_THE_GPU
        # The versions in a post are often those of several attempts, and a Python that it ran on is not the fault.
        is_refuted |= (
            item.cause == "python-dependency"
            and (log.reached_gpu or item.code == "python-unsupported")
            and bool(log.hits)
        )
        if item.severity == "error" and (is_refuted or (is_healthy and log.has_gpu)):
            message = item.message + " (but the log shows that it got past this)"
            yield 12, item._replace(severity="warning", message=message)
        elif item.severity == "error":
            yield 90 if item.cause in _CERTAIN else 60 if log.problems else 70, item
        elif item.code == "runs-on-jit" and jit_notice and not log.went_on and _is_beyond_toolkit(case):
            yield 25, item._replace(evidence=(*jit_notice, *item.evidence))
        elif item.severity == "warning":
            yield 4 if item.cause == "unknown" else 15, item


def _is_beyond_toolkit(case: Case) -> bool:
    """JIT for a GPU that the build's own toolkit had never heard of is where it goes wrong."""
    return any(
        case.gpu_build and drivers.generation(capability).first_cuda > case.gpu_build.cuda for capability in case.gpus
    )


def _explained(suspects: list[Scored], log: _Log) -> Iterator[Scored]:
    """A fault of the stack that accounts for a symptom goes just before it; a doubt about the stack, just after."""
    for score, item in suspects:
        for signature, lines in log.problems:
            if item.cause in signature.explained_by:
                score = max(score, signature.weight + (12 if item.severity == "error" else -3))
                item = item._replace(evidence=tuple(dict.fromkeys([*item.evidence, *lines[:1]])))
        yield score, item


def _from_signatures(log: _Log, case: Case, others: list[Scored]) -> Iterator[Scored]:
    found = {item.cause for _, item in others if item.severity == "error"}
    found |= {signature.cause for signature, _ in log.problems if signature.weight > 75 and not signature.soft}
    by_code = {signature.code: signature for signature in signatures.signatures()}
    for signature, lines in log.hits:
        signature = _adjusted(signature, case)
        is_past = signature.soft and ((log.went_on and signature.on_gpu) or (log.has_gpu and not signature.on_gpu))
        if signature.is_harmless:
            yield 20, signature.finding("note", lines)
        elif is_past or (log.has_gpu and signature.code == "log-cpu-only-devices"):
            yield 10, signature.finding("warning", lines)
        elif found & set(signature.explained_by) or (found and signature.weight < 45):
            message = f"probably a consequence: {signature.message}"
            yield signature.weight, signature._replace(message=message, settle="").finding("warning", lines)
        else:
            yield signature.weight, signature.finding("error", lines)
            for place, code in enumerate(signature.also, 1):
                other = by_code[code]._replace(message=f"less likely: {by_code[code].message}")
                if not any(code == known.code for known, _ in log.hits):
                    yield signature.weight - place, other.finding("warning", lines)


def _adjusted(signature: Signature, case: Case) -> Signature:
    """Where the known facts speak to a signature's guess."""
    if signature.code == "log-driver-suspected" and case.cuda and (case.driver_cuda or ()) >= case.cuda:
        return signature._replace(weight=35)
    if signature.code == "log-no-kernel" and case.gpus and min(case.gpus) >= (7, 5):
        return signature._replace(cause="gpu-too-new")
    if signature.code == "log-dll-load" and (0,) < case.stack.release < FIRST_OPENING_CUDA_LATE:
        return signature._replace(cause="missing-library")  # these import CUDA's DLLs directly
    return signature


def _from_memory(log: _Log, machine: Machine) -> Iterator[Scored]:
    """Figures that show the memory was gone before the program started."""
    full = [
        f"{g.name}: {g.used_mib} of {g.memory_mib} MiB in use"
        for g in machine.gpus
        if (g.used_mib or 0) > 0.85 * (g.memory_mib or 1e9)
    ]
    pattern = r"device:gpu:\d+with(\d{1,6})mbmemory|freememory:(\d{1,4})\.\d+mib"
    full += [log.pasted.quote(*m.span()) for m in re.finditer(pattern, log.pasted.flat) if int(m[1] or m[2]) < 600][:2]
    if full and any(signature.cause == "gpu-memory" for signature, _ in log.problems):
        yield (
            76,
            finding(
                "gpu-memory-held", "error", "almost none of the GPU's memory was free", signatures.MEMORY_FIX, *full
            ),
        )
