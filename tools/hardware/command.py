"""Test envbuilder on this machine's NVIDIA GPU, and write a record that can be committed.

Exits with 0 if all agrees, 1 if anything fails, and 3 if there is no GPU to use.
"""

import argparse
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path

from envbuilder.machine.collecting import collect_readings
from tools.hardware import detection, frameworks, installing, loading, record, smi
from tools.hardware.parts import Part, skip

NO_GPU = 3
_INTERRUPTED = 130
_EXIT_CODES = {"passed": 0, "failed": 1, "no usable GPU": NO_GPU}
_SECONDS_FOR_MODULES = 120.0
_MEANING_OF_RAN_ON = {
    "hardware": "it ran on hardware; read it, and then it can be committed",
    "unproven": "no kernel was seen to compute on a GPU's device, and it says so",
    "simulated": "the driver is simulated, so it is no evidence of a GPU",
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m tools.hardware", description=__doc__)
    parser.add_argument("--no-install", action="store_true", help="do not download and verify TensorFlow")
    parser.add_argument("--output", type=Path, default=record.EVIDENCE, metavar="FOLDER", help="for the record")
    parser.add_argument(
        "--timeout", type=float, default=_SECONDS_FOR_MODULES, metavar="SECONDS", help="for the modules on one GPU"
    )
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        return run(options.output, options.timeout, may_install=not options.no_install)
    except KeyboardInterrupt:
        print("interrupted; no record was written")
        return _INTERRUPTED


def run(folder: Path, seconds: float, may_install: bool) -> int:
    """Take the parts in order, write the record, and return the exit code."""
    readings = collect_readings()
    smi_answers = smi.ask(readings["seconds"])
    machine, detected = detection.examine(readings, smi_answers)
    if detection.has_no_gpu(machine, smi_answers):
        print("This machine has no NVIDIA GPU, so nothing was tested and no record was written.")
        return NO_GPU

    parts = {"detection": _shown("Detection, against nvidia-smi", lambda: detected)}
    parts["modules"] = _shown("SASS and PTX rules, against the driver", lambda: loading.examine(machine, seconds))
    # A framework would only hang or fail where the driver did not even answer for a module.
    if any(gpu["answered"] for gpu in parts["modules"].facts["gpus"]):
        parts["frameworks"] = _shown("Frameworks that are installed", lambda: frameworks.examine(machine))
        install = installing.examine if may_install else lambda: installing.skipped("--no-install")
        parts["install"] = _shown("The stack that envbuilder chooses", install)
    else:
        parts["frameworks"] = _shown("Frameworks", lambda: Part([skip("frameworks", "no GPU could be used")], {}))

    result = _result(parts)
    document = record.make_record(parts, result)
    path = record.write_record(document, machine, folder)
    statuses = [step.status for part in parts.values() for step in part.checks]
    counts = ", ".join(f"{statuses.count(status)} {status}" for status in sorted(set(statuses)))
    print(f"\nResult: {result} ({counts})\nRecord: {path}\n        {_MEANING_OF_RAN_ON[document['ran_on']]}")
    return _EXIT_CODES[result]


def _result(parts: dict[str, Part]) -> str:
    if any(part.has_failed for part in parts.values()):
        return "failed"
    return "passed" if parts["modules"].facts["gpus"] else "no usable GPU"


def _shown(title: str, examine: Callable[[], Part]) -> Part:
    """Run a part between its title and its checks."""
    print(f"==> {title}", flush=True)
    part = examine()
    width = max(len(step.name) for step in part.checks)
    for step in part.checks:
        first, _, rest = step.detail.partition("\n")
        label = f"  {step.status:<8} {step.name:<{width}}  "
        print(label + first, flush=True)
        if rest:
            print(textwrap.indent(rest, " " * len(label)), flush=True)
    return part
