"""Start the probes in a build, here or through a command prefix: the framework's, and then that of the imports."""

import json
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from envbuilder.cuda.names import NO_DEVICES, VISIBLE_DEVICES, library_files
from envbuilder.cuda.packages import toolkit_library_in
from envbuilder.environment import launch
from envbuilder.environment.generation import Generation
from envbuilder.environment.installation import Installation
from envbuilder.environment.layout import python_of
from envbuilder.frameworks.tensorflow import probe, verification
from envbuilder.frameworks.tensorflow.companions import first_uses
from envbuilder.machine.remote import run_script
from envbuilder.machine.source import MachineSource
from envbuilder.model.kinds import system_of_platform
from envbuilder.model.specifiers import normalise
from envbuilder.model.versions import show
from envbuilder.system import processes
from envbuilder.system.templates import render
from envbuilder.verify import probe as imports_probe
from envbuilder.verify.modules import InstalledModules
from envbuilder.verify.report import ImportJobs, ProbeOutput
from envbuilder.verify.slots import Slot

# Compiling all of a framework's PTX for a new GPU has been reported to take half an hour.
GPU_SECONDS = 2700.0
CPU_SECONDS = 900.0
# For one package, whose files may all have to be compiled on a slow shared disk.
IMPORT_SECONDS = 180.0
# Printed in place of a report where the other machine cannot see the build.
NO_PREFIX = "ENVBUILDER-NO-PREFIX"
# Printed there around each run of the framework's probe. The exit status follows the second.
_RUN_BEGAN = "ENVBUILDER-RUN-BEGAN"
_RUN_ENDED = "ENVBUILDER-RUN-ENDED"
_PROBE_VARIABLES = verification.PROBE_VARIABLES | {"PYTHONIOENCODING": "utf-8"}

Outputs = dict[Slot | None, ProbeOutput]  # None stands for the CPU


def import_jobs(generation: Generation, timeout: float | None) -> ImportJobs:
    """Return the statements that prove each package that the user named. One with no modules has none."""
    named = generation.lock.named
    statements: dict[str, list[str]] = {}
    if named:
        installed = InstalledModules(generation.prefix, generation.lock)
        statements = {package: [f"import {module}" for module in installed.of(package)] for package in named}
    for package, imports in statements.items():
        if imports and (first_use := first_uses().get(normalise(package))):
            imports.append(first_use)
    return ImportJobs(statements, timeout or IMPORT_SECONDS)


def run_here(installation: Installation, slots: Sequence[Slot], time_limit: float) -> Outputs:
    """Run the framework's probe on each of these GPUs of this machine; if none is free, on the CPU."""

    def run_on(slot: Slot | None) -> ProbeOutput:
        arguments = [os.path.abspath(probe.__file__), request_for(installation.generation, slot, slots)]
        status, output, errors = _run_python(installation, slot, arguments, time_limit)
        return ProbeOutput(status, errors + output, time_limit)

    outputs: Outputs = {slot: run_on(slot) for slot in slots}
    if all(output.why_busy for output in outputs.values()):
        outputs[None] = run_on(None)
    return outputs


def run_imports_here(installation: Installation, slot: Slot | None, jobs: ImportJobs) -> str:
    """Run the probe of the imports on this machine, and return what it printed."""
    if not jobs.to_run:
        return ""
    program = [os.path.abspath(imports_probe.__file__)]
    # The request may be longer than a command line can be on Windows.
    _, output, errors = _run_python(installation, slot, program, jobs.most_seconds, feed=jobs.request)
    return errors + output


def run_through(
    source: MachineSource, generation: Generation, slots: Sequence[Slot], time_limit: float, jobs: ImportJobs
) -> ProbeOutput:
    """Run both probes at the other end of the source's command prefix, where the build must be on a shared disk.

    They go in one script, and share its time limit, since each script may have to wait in a queue.
    """
    assert source.via
    script = render(
        "verify.sh",
        prefix=str(generation.prefix),
        missing=NO_PREFIX,
        variables=_PROBE_VARIABLES,
        no_devices=NO_DEVICES,
        began=_RUN_BEGAN,
        ended=_RUN_ENDED,
        busy_status=probe.BUSY_STATUS,
        gpu_runs=[(slot, shlex.quote(request_for(generation, slot, slots))) for slot in slots],
        cpu_request=shlex.quote(request_for(generation, None, slots)),
        source=Path(probe.__file__).read_text(encoding="utf-8"),
        imports_request=shlex.quote(jobs.request) if jobs.to_run else "",
        imports_source=Path(imports_probe.__file__).read_text(encoding="utf-8"),
    )
    status, output = run_script(source.via, script, time_limit + source.wait)
    return ProbeOutput(status, output, time_limit)


def runs_within(whole: ProbeOutput, slots: Sequence[Slot]) -> Outputs:
    """Take the output of `run_through` apart. A run that did not end, or never began, ended as the script did."""
    texts = iter(whole.text.split(_RUN_BEGAN)[1:] or [whole.text])
    # What the prefix itself said, such as srun's report that memory ran out, comes after the last run.
    _, _, from_last_status = whole.text.rpartition(_RUN_ENDED)
    _, _, last_words = from_last_status.partition("\n")

    def next_run() -> ProbeOutput:
        text, _, after_end = next(texts, "").partition(_RUN_ENDED)
        status = re.match(r" (\d+)", after_end)
        if not status:
            return whole._replace(text=text)
        was_killed = int(status[1]) not in (0, probe.BUSY_STATUS)
        return ProbeOutput(int(status[1]), text + last_words if was_killed else text, whole.time_limit)

    outputs: Outputs = {slot: next_run() for slot in slots}
    if all(output.why_busy for output in outputs.values()):
        outputs[None] = next_run()
    return outputs


def _run_python(
    installation: Installation, slot: Slot | None, arguments: list[str], time_limit: float, feed: str = ""
) -> processes.Completed:
    environment, _, generation = installation
    variables = launch.variables_for(environment, generation, warming=True) | _PROBE_VARIABLES
    variables |= slot.variables() if slot else {VISIBLE_DEVICES: NO_DEVICES}
    command = launch.command_line(generation.prefix, [str(python_of(generation.prefix)), *arguments], variables)
    return processes.run(command, feed=feed.encode(), env=variables, timeout=time_limit)


def request_for(generation: Generation, slot: Slot | None, slots: Sequence[Slot]) -> str:
    """Return the probe's argument: the libraries that must load, with their locked versions, and the GPU.

    Any of the machine's capabilities will do, since nvidia-smi alone does not tell the order in which CUDA lists GPUs.
    """
    stack = generation.stack
    if stack.is_cpu_only:
        return json.dumps({"is_cpu_only": True, "gpu": None})
    locked = _locked_versions(generation)
    opened = library_files(stack.cuda, stack.cudnn, system_of_platform(generation.record.platform))
    request = {
        "libraries": [[library, file, locked.get(library)] for library, file in opened.items()],
        "gpu": slot.gpu.name if slot else None,
        "capabilities": [each.gpu.capability or () for each in slots],
    }
    return json.dumps(request)


def _locked_versions(generation: Generation) -> dict[str, str]:
    """Return each CUDA library's version, where a package of that library alone tells it."""
    versions = {"cudnn": show(generation.stack.cudnn)}
    for package in generation.lock.packages:
        library = toolkit_library_in(package.name)
        if library:
            versions.setdefault(library, package.version)
    return versions
