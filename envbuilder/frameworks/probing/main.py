"""The probe's entry. It takes a request as its argument, and is started with one GPU visible, or none."""

import ctypes
import faulthandler
import json
import os
import sys
import traceback
from typing import Dict, List, Sequence, Tuple, Type

from envbuilder.frameworks.jax.probe import JaxProbe
from envbuilder.frameworks.probing.driver import why_busy
from envbuilder.frameworks.probing.protocol import BUSY, BUSY_STATUS, Failure, NotTried, describe, say
from envbuilder.frameworks.probing.steps import Probe, Request
from envbuilder.frameworks.tensorflow.probe import TensorFlowProbe
from envbuilder.frameworks.torch.probe import TorchProbe

PROBES: Dict[str, Type[Probe]] = {"tensorflow": TensorFlowProbe, "torch": TorchProbe, "jax": JaxProbe}
# What each of several frameworks does, once all are imported. Its training is where PyTorch loads triton.
_STEPS_TOGETHER = ("devices", "convolution", "training")
_NO_ERROR_DIALOGS = 0x8003


def steps_for(frameworks: Sequence[str]) -> List[Tuple[str, str]]:
    """Return the framework and the name of each step, in order. Several are all imported first, as a program does."""
    if len(frameworks) == 1:
        return [(frameworks[0], step) for step in PROBES[frameworks[0]].STEPS]
    imports = [(framework, "import") for framework in frameworks]
    return imports + [(framework, step) for framework in frameworks for step in _STEPS_TOGETHER]


def step_name(framework: str, step: str, is_among_others: bool) -> str:
    """Return a step's name in a report: convolution, or torch:convolution where there are several frameworks."""
    return "{}:{}".format(framework, step) if is_among_others else step


def main(request: Request) -> int:
    """Take the steps, and return the exit status."""
    busy = why_busy() if request.gpu else None
    if busy:
        say(BUSY, "skipped", busy)
        return BUSY_STATUS
    probes = {framework: PROBES[framework](request) for framework in request.frameworks}
    can_go_on = True
    for framework, step in steps_for(request.frameworks):
        name, probe = step_name(framework, step, len(probes) > 1), probes[framework]
        if step == "devices" and not request.gpu:
            say(name, "skipped", "no GPU to list")
        elif not can_go_on:
            say(name, "skipped", "an earlier step failed")
        elif not _take(probe, step, name):
            can_go_on = step not in ("import", "devices") and not probe.is_stuck
    return 0


def _take(probe: Probe, step: str, name: str) -> bool:
    """Take a step and report it. Return False if it failed."""
    say(name, "running")
    try:
        say(name, "passed", getattr(probe, "step_" + step)())
    except NotTried as reason:
        say(name, reason.status, str(reason))
    except Exception as error:
        if not isinstance(error, Failure):
            traceback.print_exc()
        say(name, "failed", describe(error))
        return False
    return True


def start() -> None:
    """Be the program."""
    if sys.platform == "win32":
        ctypes.windll.kernel32.SetErrorMode(_NO_ERROR_DIALOGS)  # for a crash or a missing DLL
    else:
        faulthandler.enable(all_threads=False)  # which shows the import that crashed
    request = Request(**json.loads(sys.argv[1]))
    os._exit(main(request))  # a framework can hang or crash while shutting down after a driver fault
