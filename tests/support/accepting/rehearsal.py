"""Rehearse an installed environment: run the real probe in it on simulated machines, and say how each ended."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from envbuilder.environment import launch
from envbuilder.environment.cuda_links import LIBRARY_FOLDER
from envbuilder.environment.generation import Generation
from envbuilder.environment.installation import Installation
from envbuilder.environment.layout import python_of, site_packages_of
from envbuilder.frameworks.variables import probe_variables
from envbuilder.machine import drivers
from envbuilder.machine.model import Gpu, Machine
from envbuilder.model.versions import show
from envbuilder.verify.program import definitions
from envbuilder.verify.report import ProbeOutput, Report, read_report
from envbuilder.verify.slots import Slot
from envbuilder.verify.subject import Subject
from tests.support import accepting
from tests.support.accepting import forking

_MEMORY_MIB = 16384


class Scene(NamedTuple):
    """A simulated machine, and further variables for the driver or the framework."""

    machine: Machine
    variables: Mapping[str, str] = {}


def _simulated(gpu: Gpu) -> str:
    return f"Simulated GPU:{show(gpu.capability or ())}:{_MEMORY_MIB}:{gpu.multiprocessors or 40}"


def variables_of(machine: Machine) -> dict[str, str]:
    """Return the variables that make the simulated driver this machine's."""
    assert machine.driver
    three_parts = (*machine.driver.parts, 0, 0)[:3]
    variables = {
        "SIM_GPUS": ";".join(map(_simulated, machine.gpus)),
        "SIM_DRIVER": show(three_parts),
        "SIM_CUDA": str(accepting.version_number(drivers.max_cuda(machine) or (0, 0))),
    }
    if any(gpu.has_vmm is False for gpu in machine.gpus):
        variables["SIM_NO_VMM"] = "1"
    if machine.has_nvml is False:
        variables["SIM_FAULT"] = "nvml-crash"
    return variables


def under_the_driver(driver: Path, generation: Generation, base: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Return the variables that put the driver under a build, with what PyTorch needs besides if that is in it."""
    variables = accepting.variables(driver, generation.stack.cuda, base)
    if generation.stack.torch:
        folders = [
            generation.prefix / LIBRARY_FOLDER,
            *(site / "torch/lib" for site in site_packages_of(generation.prefix)),
        ]
        libraries = [path for folder in folders for path in folder.glob("*")]
        variables["LD_PRELOAD"] += f" {accepting.build_for_linkers(driver, libraries)}"
    return variables


def rehearse(
    installation: Installation, scenes: Sequence[Scene], driver: Path, unactivated: Mapping[str, str] | None = None
) -> Iterator[Report]:
    """Yield the report of the stack's first framework for each scene. `driver` is the folder that `accepting.build` filled.

    With `unactivated`, Python is started with those variables in place of the ones that `run` gives it.
    """
    environment, _, generation = installation
    variables = dict(unactivated or launch.variables_for(environment, generation, warming=True))
    subject, framework = Subject.of(generation), generation.stack.lead
    variables |= probe_variables(subject.frameworks)
    variables |= under_the_driver(driver, generation, variables)
    command = [str(python_of(generation.prefix)), forking.__file__]

    with tempfile.TemporaryDirectory() as scratch, open(Path(scratch, "start.log"), "w") as start_log:
        logs = [Path(scratch, f"{index}.log") for index in range(len(scenes))]
        cases = [_case(subject, scene, log) for scene, log in zip(scenes, logs, strict=True)]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=start_log, env=variables, text=True) as child:
            assert child.stdin and child.stdout
            with child.stdin:
                json.dump({"definitions": definitions(), "framework": framework, "cases": cases}, child.stdin)
            for log in logs:
                status = child.stdout.readline()
                if not status:
                    raise RuntimeError(f"the rehearsal did not start:\n{Path(start_log.name).read_text()}")
                output = ProbeOutput(int(status), log.read_text(errors="replace"), forking.SECONDS_PER_CASE)
                yield read_report(output, [framework], on_gpu=True, has_xla=subject.needs_xla)


def _case(subject: Subject, scene: Scene, log: Path) -> dict[str, object]:
    slot = Slot(0, scene.machine.gpus[0])
    request = json.loads(subject.request(subject.frameworks[:1], slot, [slot]))
    return {"variables": variables_of(scene.machine) | dict(scene.variables), "request": request, "log": str(log)}
