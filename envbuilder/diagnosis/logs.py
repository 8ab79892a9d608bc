"""Find the causes of a failure in a text. Signatures and the rules each give suspects, and each checks the other."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from envbuilder.catalog.model import Catalog
from envbuilder.cuda.logs import LIBRARY_FILE
from envbuilder.cuda.missing import file_at_fault, file_in_its_place, missing_library
from envbuilder.cuda.names import library_of_file
from envbuilder.diagnosis.clashes import clashes_in_list
from envbuilder.diagnosis.facts import LogFacts, Told, opened_libraries, packages_in, read_stack
from envbuilder.diagnosis.signatures import Signature, signatures
from envbuilder.frameworks import memory
from envbuilder.frameworks.case import Case
from envbuilder.frameworks.tensorflow import logs as tensorflow_logs
from envbuilder.frameworks.tensorflow.log_gpus import gpus_in_log
from envbuilder.machine import drivers
from envbuilder.machine.model import Machine
from envbuilder.machine.text import read_machine
from envbuilder.model.codes import Cause
from envbuilder.model.findings import Finding, finding, without_notes
from envbuilder.model.kinds import Framework
from envbuilder.model.stack import PartialStack
from envbuilder.selection.rules import cases_of, judge

# Scores put the suspects in order, on the scale of the signatures' weights. Errors come first whatever their score.
_SCORE_UNKNOWN_FAILURE = 100
_SCORE_MISSING_SYSTEM_LIBRARY = 94
_SCORE_MISSING_DRIVER_LIBRARY = 93
_SCORE_MACHINE_ERROR = 92
_SCORE_CERTAIN_RULE = 90
_SCORE_LIBRARY_OF_OTHER_VERSION = 89
_SCORE_MISSING_CUDA_LIBRARY = 80
_SCORE_MEMORY_HELD = 76
_SCORE_BROKEN_RULE = 70
_SCORE_BROKEN_RULE_BESIDE_SYMPTOMS = 60
_SCORE_DOUBTFUL_JIT = 25
_SCORE_HARMLESS = 20
_SCORE_RULE_WARNING = 15
_SCORE_REFUTED_RULE = 12
_SCORE_OVERCOME_SYMPTOM = 10
_SCORE_MACHINE_WARNING = 5
_SCORE_NOT_IN_CATALOGUE = 4
_SCORE_NOTHING_SHOWN = 0
_SCORES_OF_MISSING_LIBRARIES: dict[Cause, int] = {
    "system-library": _SCORE_MISSING_SYSTEM_LIBRARY,
    "no-driver": _SCORE_MISSING_DRIVER_LIBRARY,
    "missing-library": _SCORE_MISSING_CUDA_LIBRARY,
}
# A fault of the stack that accounts for a symptom goes just before it; a doubt about the stack, just after.
_FAULT_ABOVE_SYMPTOM = 12
_DOUBT_BELOW_SYMPTOM = 3
# A signature above the first weight establishes its cause. One below the second yields to any established cause.
_CONCLUSIVE_WEIGHT = 75
_VAGUE_WEIGHT = 45

_NO_GPU_CAUSES: tuple[Cause, ...] = ("no-driver", "no-device-visible")
_CERTAIN_CAUSES: tuple[Cause, ...] = ("windows-native-unsupported", "cpu-only-package")
# These stop a program before it has a GPU, so a log that shows one in use refutes them.
_CAUSES_BEFORE_THE_GPU: tuple[Cause, ...] = ("cuda-version-mismatch", *_CERTAIN_CAUSES, *_NO_GPU_CAUSES)

_LIBRARY_NOT_FOUND_BY_LOADER = rf"({LIBRARY_FILE}):cannotopenshared"
_MOST_LIBRARY_MENTIONS = 500
_MOST_LIBRARY_QUOTES = 4
_ERROR_CODE_REACH = 20  # characters after a library's name in which its error code stands

_NOTHING_TOLD = Told()

_NEARLY_FULL = 0.85
_ALMOST_NO_MEMORY_MIB = 600
_MOST_MEMORY_QUOTES = 2


class Diagnosis(NamedTuple):
    """What a text shows of a machine and a stack, and what went wrong."""

    machine: Machine
    stack: PartialStack
    findings: list[Finding]  # likeliest cause first
    frameworks: tuple[Framework, ...]  # those that it is about, whether or not the stack has their versions


class _Suspect(NamedTuple):
    score: int
    finding: Finding

    @property
    def is_error(self) -> bool:
        return self.finding.severity == "error"


def diagnose_text(
    text: str,
    catalog: Catalog,
    machine: Machine | None = None,
    stack: PartialStack | None = None,
    gpu_expected: bool = True,
    told: Told = _NOTHING_TOLD,
) -> Diagnosis:
    """Return the likely causes of the failure that a log, a traceback or a whole post shows.

    `machine`, `stack` and `told` are what the caller knows; they win over the text. Nothing is read from this machine.
    """
    log = LogFacts(text)
    stack = told.applied_to(stack or read_stack(log.pasted))
    frameworks = told.subjects(stack, log.pasted.text)
    machine = _machine_of(log, machine)
    case, *_ = cases_of(machine, stack, catalog)
    faults = [*_from_missing_libraries(log, stack), *_from_rules(log, stack, case), *_from_machine(machine)]
    suspects = [_beside_its_symptoms(fault, log) for fault in faults]
    suspects += _from_signatures(log, case, faults, frameworks)
    suspects += _from_memory_figures(log, machine, frameworks)
    if not gpu_expected:  # the GPU was hidden on purpose
        suspects = [suspect for suspect in suspects if suspect.finding.cause not in _NO_GPU_CAUSES]
    if not any(suspect.is_error for suspect in suspects):
        suspects += _unrecognised(log, machine, stack, suspects)
    return Diagnosis(machine, stack, _likeliest_first(suspects), frameworks)


def _machine_of(log: LogFacts, known: Machine | None) -> Machine:
    """Return the machine that the text describes, with every fact that `known` has taken from there."""
    told = read_machine(log.pasted, [gpus_in_log])
    if not known:
        return told
    machine = told._replace(**{name: value for name, value in known._asdict().items() if value})
    if known.gpus:
        machine = machine._replace(findings=tuple(item for item in told.findings if item.code != "gpu-unidentified"))
    return machine


def _likeliest_first(suspects: list[_Suspect]) -> list[Finding]:
    """Return the findings in order, each only once."""
    ranked = sorted(suspects, key=lambda suspect: (suspect.is_error, suspect.score), reverse=True)
    distinct = {(item.code, item.message): item for _, item in ranked}
    return list(distinct.values())


def _unrecognised(log: LogFacts, machine: Machine, stack: PartialStack, suspects: list[_Suspect]) -> Iterator[_Suspect]:
    """Say so if a text in which no error was recognised shows a failure all the same, or shows nothing at all."""
    fix = "run `envbuilder doctor` on that machine, or give the whole log, from the import on"
    if log.failure_line:
        message = "not recognised: this failure is none that envbuilder knows"
        yield _Suspect(_SCORE_UNKNOWN_FAILURE, finding("not-recognised", "warning", message, fix, log.failure_line))
    elif not (suspects or log.shows_gpu_in_use or log.went_on or stack.version or machine.gpus):
        message = "not recognised: the text shows nothing of a framework or a GPU"
        yield _Suspect(_SCORE_NOTHING_SHOWN, finding("not-recognised", "note", message, fix))


def _from_machine(machine: Machine) -> Iterator[_Suspect]:
    for item in without_notes(machine.findings):
        yield _Suspect(_SCORE_MACHINE_ERROR if item.severity == "error" else _SCORE_MACHINE_WARNING, item)


def _from_missing_libraries(log: LogFacts, stack: PartialStack) -> Iterator[_Suspect]:
    """Yield one suspect for each way in which libraries are missing: seven of CUDA's are one problem."""
    by_code: dict[str, list[Finding]] = {}
    for item in _missing_libraries(log, stack):
        by_code.setdefault(item.code, []).append(item)
    for alike in by_code.values():
        first = alike[0]
        quotes = tuple(dict.fromkeys(line for item in alike for line in item.evidence))
        score = _SCORES_OF_MISSING_LIBRARIES.get(first.cause, _SCORE_LIBRARY_OF_OTHER_VERSION)
        yield _Suspect(score, first._replace(evidence=quotes[:_MOST_LIBRARY_QUOTES]))


def _missing_libraries(log: LogFacts, stack: PartialStack) -> list[Finding]:
    """Return a finding for each library that the text says was not loaded, unless the program did without it."""
    if log.went_on and log.shows_gpu_in_use:
        return []
    flat = log.pasted.flat
    opened = opened_libraries(log.pasted)
    mentions = [
        *re.finditer(tensorflow_logs.LIBRARY_NOT_LOADED, flat),
        *re.finditer(_LIBRARY_NOT_FOUND_BY_LOADER, flat),
    ]
    by_library: dict[str, Finding] = {}
    for mention in mentions[:_MOST_LIBRARY_MENTIONS]:
        named = mention[1]
        library = library_of_file(named)
        missing = file_at_fault(named, flat[mention.end() : mention.end() + _ERROR_CODE_REACH], stack.cudnn)
        if missing in opened or (log.shows_gpu_in_use and library == "cudart"):
            continue
        instead = file_in_its_place(named, stack, opened)
        if item := missing_library(missing, instead, log.pasted.quote(*mention.span())):
            by_library.setdefault(library or missing, item)
    return list(by_library.values())


def _from_rules(log: LogFacts, stack: PartialStack, case: Case) -> Iterator[_Suspect]:
    """Yield what the rules have against the stack, weighed by what the log shows."""
    jit_notice = log.lines_of(tensorflow_logs.JIT_NOTICE)
    for item in [*clashes_in_list(packages_in(log.pasted)), *judge(case.machine, stack, case.catalog)]:
        if item.severity == "error":
            yield _from_broken_rule(item, log)
        elif item.code == "runs-on-jit" and jit_notice and not log.went_on and _has_gpu_beyond_toolkit(case):
            yield _Suspect(_SCORE_DOUBTFUL_JIT, item._replace(evidence=(*jit_notice, *item.evidence)))
        elif item.severity == "warning":
            yield _Suspect(_SCORE_NOT_IN_CATALOGUE if item.cause == "unknown" else _SCORE_RULE_WARNING, item)


def _from_broken_rule(item: Finding, log: LogFacts) -> _Suspect:
    if _is_refuted(item, log):
        message = f"{item.message} (but the log shows that it got past this)"
        return _Suspect(_SCORE_REFUTED_RULE, item._replace(severity="warning", message=message))
    if item.cause in _CERTAIN_CAUSES:
        return _Suspect(_SCORE_CERTAIN_RULE, item)
    return _Suspect(_SCORE_BROKEN_RULE_BESIDE_SYMPTOMS if log.problems else _SCORE_BROKEN_RULE, item)


def _is_refuted(item: Finding, log: LogFacts) -> bool:
    """Return whether the program got further than a rule's error would have let it."""
    if log.ran_well_on_gpu:
        return True
    if item.cause in _CAUSES_BEFORE_THE_GPU:
        return log.reached_gpu
    # The versions in a post are often those of several attempts, and a Python that it ran on is not the fault.
    if item.cause == "python-dependency" and log.sightings:
        return log.reached_gpu or item.code == "python-unsupported"
    return False


def _has_gpu_beyond_toolkit(case: Case) -> bool:
    """Return whether a GPU is one that the build's own toolkit had never heard of, which is where JIT goes wrong."""
    if not case.gpu_build:
        return False
    return any(drivers.generation(capability).first_cuda > case.gpu_build.cuda for capability in case.gpus)


def _beside_its_symptoms(fault: _Suspect, log: LogFacts) -> _Suspect:
    """Return a fault moved up to the symptoms that it accounts for, with a line of each as evidence."""
    score, item = fault
    offset = _FAULT_ABOVE_SYMPTOM if fault.is_error else -_DOUBT_BELOW_SYMPTOM
    for signature, lines in log.problems:
        if item.cause in signature.explained_by:
            score = max(score, signature.weight + offset)
            item = item._replace(evidence=tuple(dict.fromkeys([*item.evidence, lines[0]])))
    return _Suspect(score, item)


def _from_signatures(
    log: LogFacts, case: Case, faults: list[_Suspect], frameworks: Sequence[Framework]
) -> Iterator[_Suspect]:
    """Yield each known message: as noise, as something overcome, as a consequence of another cause, or as a cause."""
    established = _established_causes(log, faults)
    for general, lines in log.sightings:
        signature = _in_case(general, case).worded_for(frameworks)
        if signature.is_harmless:
            yield _Suspect(_SCORE_HARMLESS, signature.finding("note", lines))
        elif _was_overcome(signature, log):
            yield _Suspect(_SCORE_OVERCOME_SYMPTOM, signature.finding("warning", lines))
        elif _is_consequence(signature, established):
            consequence = signature._replace(message=f"probably a consequence: {signature.message}", settle="")
            yield _Suspect(signature.weight, consequence.finding("warning", lines))
        else:
            yield _Suspect(signature.weight, signature.finding("error", lines))
            yield from _further_suspects(signature, lines, log, frameworks)


def _established_causes(log: LogFacts, faults: list[_Suspect]) -> set[Cause]:
    causes = {fault.finding.cause for fault in faults if fault.is_error}
    for signature, _ in log.problems:
        if signature.weight > _CONCLUSIVE_WEIGHT and not signature.soft:
            causes.add(signature.cause)
    return causes


def _in_case(signature: Signature, case: Case) -> Signature:
    """Return a signature with its guess corrected, where the known facts speak to it."""
    return signature._replace(
        weight=tensorflow_logs.weight_in_case(signature.code, case) or signature.weight,
        cause=tensorflow_logs.cause_in_case(signature.code, case) or signature.cause,
    )


def _was_overcome(signature: Signature, log: LogFacts) -> bool:
    """Return whether the program got past the point at which this message would have stopped it."""
    if signature.code == tensorflow_logs.NO_GPU_LISTED:
        return log.shows_gpu_in_use
    if not signature.soft:
        return False
    return log.went_on if signature.on_gpu else log.shows_gpu_in_use


def _is_consequence(signature: Signature, established: set[Cause]) -> bool:
    if established and signature.weight < _VAGUE_WEIGHT:
        return True
    return any(cause in established for cause in signature.explained_by)


def _further_suspects(
    signature: Signature, lines: list[str], log: LogFacts, frameworks: Sequence[Framework]
) -> Iterator[_Suspect]:
    """Yield the other causes that a message can have, unless the text shows their own messages too."""
    by_code = {known.code: known for known in signatures()}
    for place, code in enumerate(signature.also, start=1):
        if not log.lines_of(code):
            other = by_code[code].worded_for(frameworks)
            less_likely = other._replace(message=f"less likely: {other.message}")
            yield _Suspect(signature.weight - place, less_likely.finding("warning", lines))


def _from_memory_figures(log: LogFacts, machine: Machine, frameworks: Sequence[Framework]) -> Iterator[_Suspect]:
    """Yield a suspect if memory ran out, and figures show that it was gone before the program started."""
    if not any(problem.signature.cause == "gpu-memory" for problem in log.problems):
        return
    evidence = [
        f"{gpu.name}: {gpu.used_mib} of {gpu.memory_mib} MiB in use"
        for gpu in machine.gpus
        if gpu.used_mib and gpu.memory_mib and gpu.used_mib > _NEARLY_FULL * gpu.memory_mib
    ]
    figures = re.finditer(tensorflow_logs.FREE_MEMORY, log.pasted.flat)
    low_figures = [figure for figure in figures if int(figure[1] or figure[2]) < _ALMOST_NO_MEMORY_MIB]
    evidence += [log.pasted.quote(*figure.span()) for figure in low_figures[:_MOST_MEMORY_QUOTES]]
    if evidence:
        message = "almost none of the GPU's memory was free"
        item = finding("gpu-memory-held", "error", message, memory.shortage_fix(frameworks), *evidence)
        yield _Suspect(_SCORE_MEMORY_HELD, item)
