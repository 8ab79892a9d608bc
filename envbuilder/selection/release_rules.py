"""Rules on whether the parts of a stack agree with each other."""

from __future__ import annotations

import re
from collections.abc import Iterator

from envbuilder.catalog.model import Catalog
from envbuilder.machine import drivers
from envbuilder.model.findings import Finding, Severity, finding
from envbuilder.model.specifiers import bound_of, satisfies
from envbuilder.model.versions import Numbers, numbers, show
from envbuilder.selection.case import Case
from envbuilder.selection.stack import accepts_cudnn, own_bounds

WSL_STEPS = (
    "in PowerShell run `wsl --install`, keep NVIDIA's Windows driver up to date and install none inside WSL, "
    "then run `envbuilder create` in the WSL terminal"
)
CPU_PACKAGES = ("tensorflow-cpu", "tensorflow-intel", "tensorflow-cpu-aws", "tensorflow-macos", "tf-nightly-cpu")
# Other dependencies out of range rarely break anything that people come to us with.
_WATCHED = ("numpy", "protobuf", "keras", "tf-keras", "ml-dtypes")


def gpu_package(case: Case) -> Iterator[Finding]:
    stack, release = case.stack, numbers(case.stack.tensorflow or "")
    last = max(b.minor for b in case.catalog.builds if b.platform == "win-64" and b.code)
    if case.machine.os == "windows" and release[:2] > last and stack.source != "custom":
        message = f"{case.name} has no GPU support on native Windows; {show(last)} is the last release that has"
        fix = f"envbuilder create --tf {show(last)}; or for a newer release, {WSL_STEPS}"
        yield finding("windows-after-2.10", "error", message, fix, case.entry.evidence if case.entry else "")
    elif stack.package in CPU_PACKAGES or (stack.package == "tensorflow" and (0,) < release < (2, 1)):
        # 1.15.0 alone was published with GPU code under the plain name.
        if stack.source != "custom" and (stack.package, stack.tensorflow) != ("tensorflow", "1.15.0"):
            wanted = "tensorflow-gpu" if (0,) < release < (2, 1) else "tensorflow"
            message = f"{stack.package} {stack.tensorflow or ''} is a CPU-only build"
            yield finding("cpu-only-build", "error", message, f"replace it with {wanted}: envbuilder create")
    elif case.entry and not case.build:
        yield finding(
            "cpu-only-build", "error", f"{case.name} holds no GPU code", "envbuilder create", case.entry.evidence
        )


def file_name(library: str, version: str, os: str | None) -> str:
    return f"{library}64_{version.replace('.', '')}.dll" if os == "windows" else f"lib{library}.so.{version}"


def library_files(
    catalog: Catalog, cuda: Numbers, cudnn: Numbers, os: str | None, parts: bool = False
) -> dict[str, str]:
    """The file that TensorFlow opens for each library. `parts` adds those that cuDNN opens for a convolution."""
    versions = catalog.file_versions(cuda) if cuda else {}
    if cudnn:
        inner = {8: ["ops_infer", "cnn_infer", "ops_train", "cnn_train"], 9: ["graph", "ops", "cnn"]}.get(cudnn[0], [])
        versions |= dict.fromkeys(["cudnn", *(f"cudnn_{part}" for part in inner if parts)], str(cudnn[0]))
    return {library: file_name(library, version, os) for library, version in versions.items()}


def cuda_version(case: Case) -> Iterator[Finding]:
    build, cuda = case.build, case.stack.cuda
    if not (build and cuda) or cuda == build.cuda[:1]:
        return
    wanted, present = case.catalog.file_versions(build.cuda), case.catalog.file_versions(cuda)
    fix = f"install CUDA {show(build.cuda)}, or let `envbuilder create --tf {show(build.minor)}` bring its own"
    if library := next((name for name in wanted if wanted[name] != present[name]), None):
        needs, has = (file_name(library, names[library], case.machine.os) for names in (wanted, present))
        message = (
            f"{case.name} was built for CUDA {show(build.cuda)} and loads {needs}; CUDA {show(cuda[:2])} has {has}"
        )
        yield finding("cuda-libraries-differ", case.fatal, message, fix, build.evidence)
    elif cuda[:2] < build.cuda:
        message = f"{case.name} was built for CUDA {show(build.cuda)} and may use functions that {show(cuda[:2])} lacks"
        yield finding("cuda-older-than-build", "warning", message, fix, build.evidence)


def cudnn_version(case: Case) -> Iterator[Finding]:
    build, cudnn = case.build, case.stack.cudnn
    if build and build.cudnn and cudnn and not accepts_cudnn(build, cudnn):
        wanted = show(build.cudnn[:2]) + ("" if build.minor < (1, 8) else f" or a later {build.cudnn[0]}.x")
        message = f"{case.name} needs cuDNN {wanted}, not {show(cudnn)}"
        fix = f"install cuDNN {wanted} for CUDA {show(build.cuda)}, or let `envbuilder create` bring its own"
        yield finding("cudnn-version-rejected", case.fatal, message, fix, build.evidence)


def python(case: Case) -> Iterator[Finding]:
    entry, version = case.entry, case.stack.python
    if entry and version and len(version) > 1 and not case.borrowed:
        every = sorted({python for pythons in entry.patches.values() for python in pythons}, key=numbers)
        known = entry.patches.get(case.stack.tensorflow or "", every)
        if show(version[:2]) not in known and known:
            message = f"{case.name} has no build for Python {show(version[:2])}, only for {', '.join(known)}"
            # A channel may hold more builds than were listed, and a nightly more than its release.
            sure = entry.source == "pypi" and not re.search(r"[a-z]", case.stack.tensorflow or "")
            fix = f"use Python {known[-1]}"
            yield finding("python-unsupported", "error" if sure else "warning", message, fix, entry.evidence)


def dependencies(case: Case) -> Iterator[Finding]:
    entry, installed = case.entry, dict(case.stack.packages)
    if not (entry and installed):
        return
    own = own_bounds(entry, case.stack)
    for name in (name for name in _WATCHED if name in own and name in installed and not case.borrowed):
        if not satisfies(installed[name], own[name]):
            message = f"{case.name} requires {name}{own[name]}, and {installed[name]} is installed"
            yield finding(
                "dependency-out-of-range", "error", message, f'pip install "{name}{own[name]}"', entry.evidence
            )
            del installed[name]
    for pin in case.catalog.side_pins(case.release, case.stack.python, entry.source):
        name, specifier, _ = bound_of(pin["require"])
        if name in installed and not satisfies(installed[name], specifier):
            message = f"{case.name} needs {pin['require']} ({pin['why']}), and {installed[name]} is installed"
            fix = f'pip install "{pin["require"]}"'
            yield finding("dependency-out-of-range", case.fatal if pin.get("fatal") else "note", message, fix)


def defects(case: Case) -> Iterator[Finding]:
    stack, build = case.stack, case.build
    if not build or build.source != "pypi" or case.borrowed:
        return
    for defect in case.catalog.knowledge["defects"]:
        applies = (
            satisfies(case.release, defect["tensorflow"])
            and defect.get("platform", build.platform) == build.platform
            and ("cudnn" not in defect or (stack.cudnn and satisfies(show(stack.cudnn), defect["cudnn"])))
            and ("capabilities" not in defect or any(numbers(c) in case.gpus for c in defect["capabilities"]))
        )
        if applies and stack.activated and defect.get("remedied"):
            fix = "none needed: envbuilder's activation mends it"
            yield Finding(defect["code"], defect["cause"], "note", defect["message"], fix, (defect["evidence"],))
        elif applies:
            severity: Severity = (
                "error" if stack.activated and defect.get("installable") is False else defect["severity"]
            )
            yield Finding(
                defect["code"], defect["cause"], severity, defect["message"], defect["fix"], (defect["evidence"],)
            )
    run = case.catalog.runs.get(stack.key, {}) if build.platform == "linux-64" else {}
    if run.get("status") == "failed":
        message = f"{stack} failed when it was installed and run: {run['detail']}"
        yield finding(
            "stack-failed-run", "error", message, "choose another Python or TensorFlow", f"run on {run['date']}"
        )


def knowledge(case: Case) -> Iterator[Finding]:
    """What the catalogue does not know is never called ok."""
    stack, entry, version = case.stack, case.entry, case.stack.tensorflow
    unknown = []
    if version and (not entry or case.borrowed or (version not in entry.patches and version != show(entry.minor))):
        builder = {"custom": "a custom build of ", "conda": "conda's build of "}.get(stack.source or "", "")
        unknown.append(builder + case.name + (f" (judged as PyPI's {entry.version})" if entry else ""))
    elif entry and version not in (entry.version, show(entry.minor)):
        message = f"{case.name} was not scanned itself; it inherits the facts of {entry.version}"
        yield finding("patch-inherits", "note", message, f"prefer {entry.version}", entry.evidence)
    if stack.cuda and not any(cuda[: len(stack.cuda)] == stack.cuda[:2] for cuda, _, _ in drivers.cuda_releases(None)):
        unknown.append(f"CUDA {show(stack.cuda)}")
    if stack.cudnn and not case.cudnn and not (len(stack.cudnn) == 1 and case.build):
        unknown.append(f"cuDNN {show(stack.cudnn)}")
    unknown += [f"the compute capability of {gpu.name}" for gpu in case.machine.gpus if not gpu.capability]
    for what in unknown:
        message = f"the catalogue of {case.catalog.date} does not know {what}"
        yield finding("not-in-catalog", "warning", message, "`envbuilder catalog update` scans new releases")
