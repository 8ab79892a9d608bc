"""Check an environment's packages: that they suit each other, the machine and their lock, and that they import."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from envbuilder.cuda.names import NO_DEVICES, VISIBLE_DEVICES
from envbuilder.cuda.packages import CONDA_COMPILER, CONDA_RUNTIME, is_core_conda_package, is_core_wheel
from envbuilder.diagnosis.clashes import clashes_in
from envbuilder.diagnosis.installed_stack import InstalledStack
from envbuilder.diagnosis.logs import diagnose_text
from envbuilder.environment.drift import drift_finding, find_drift
from envbuilder.environment.generation import Generation
from envbuilder.frameworks.tensorflow.installed import IMPORT_SCRIPT
from envbuilder.frameworks.tensorflow.names import MODULE
from envbuilder.model.findings import Finding, errors_in, finding
from envbuilder.selection.rules import judge
from envbuilder.system import processes

_IMPORT_SECONDS = 300
_LINES_QUOTED = 3


def check_packages(installed: InstalledStack) -> Iterator[Finding]:
    """Report a framework that is absent, packages that own the same files, and CUDA from both pip and conda."""
    environment = installed.environment
    if not installed.listed.tensorflow:
        message = f"TensorFlow is not installed in {environment.prefix}"
        fix = "name another environment with --env, or: envbuilder create"
        yield finding("tensorflow-absent", "error", message, fix)
    yield from clashes_in(environment)

    packages = environment.packages
    by_pip = [package.name for package in packages if package.manager == "pip" and is_core_wheel(package.name)]
    by_conda = [
        package.name for package in packages if package.manager == "conda" and is_core_conda_package(package.name)
    ]
    has_compiler = any(package.manager == "conda" and package.name == CONDA_COMPILER for package in packages)
    is_only_for_compiler = has_compiler and by_conda == [CONDA_RUNTIME]  # which links programs against it
    if by_pip and by_conda and not is_only_for_compiler:
        message = f"CUDA libraries come from both pip ({', '.join(by_pip)}) and conda ({', '.join(by_conda)})"
        yield finding("cuda-from-two-sources", "warning", message, "keep one source, or build anew: envbuilder create")


def check_stack(installed: InstalledStack) -> Iterator[Finding]:
    """Judge the environment's very files by the rules."""
    for item in judge(installed.machine.with_hidden_gpus(), installed.stack, installed.catalog):
        if item.code != "patch-inherits":  # nothing is inherited by a build that was itself scanned
            yield item


def check_drift(installed: InstalledStack) -> Iterator[Finding]:
    """Report how an environment of ours differs from its lock."""
    generation = Generation.read(installed.environment.prefix)
    if not generation:
        return
    if changes := find_drift(generation, every_file=True).changes:
        fix = "`envbuilder install` mends it; add packages with `envbuilder add`"
        yield drift_finding("the environment", changes, fix)


def check_importing(installed: InstalledStack) -> Iterator[Finding]:
    """Import the framework without a GPU, and diagnose a failure.

    This is the one check that runs the environment's own code; it finds what no list of packages shows.
    """
    environment = installed.environment
    if not environment.framework_site:
        return
    command = [str(environment.python), "-c", IMPORT_SCRIPT]
    variables = environment.variables | {VISIBLE_DEVICES: NO_DEVICES}
    with tempfile.TemporaryDirectory() as empty_folder:
        status, _, errors = processes.run(command, env=variables, cwd=Path(empty_folder), timeout=_IMPORT_SECONDS)
    if status == 0:
        return

    ending = f"did not finish in {_IMPORT_SECONDS} s" if status is None else processes.describe_exit(status)
    # `check_stack` has judged the release already, and by its own files.
    stack = installed.listed._replace(tensorflow="")
    diagnosis = diagnose_text(f"{errors}\nimport {ending}", installed.general_catalog, stack=stack, gpu_expected=False)
    if causes := errors_in(diagnosis.findings):
        yield from causes
    else:
        message = f"`import {MODULE}` {ending}, for a reason that is not recognised"
        last_lines = errors.strip().splitlines()[-_LINES_QUOTED:]
        yield finding("import-failed", "error", message, "envbuilder create", *last_lines)
