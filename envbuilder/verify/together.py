"""Sum up a run in which several frameworks share a process as one step, and explain its failure."""

import re
from collections.abc import Sequence

from envbuilder.frameworks.probing.main import PROBES, steps_for
from envbuilder.model.findings import Finding, finding
from envbuilder.model.kinds import TITLES, Framework
from envbuilder.model.steps import Step
from envbuilder.verify.report import Report

# In the order of the stack, and in the opposite one.
STEPS = ("together", "reversed")
_CRASH_IN_TRITON = r'Fatal Python error:.*File "[^"\n]*/triton/'  # in the traceback that faulthandler prints


def as_one_step(name: str, order: Sequence[Framework], report: Report) -> Report:
    """Return the report with one step in place of its own, which names the order and the first failure."""
    imported = ", then ".join(TITLES[framework] for framework in order)
    doings = (f"{PROBES[framework].TITLE}'s {step}" for framework, step in steps_for(order))
    for doing, step in zip(doings, report.steps, strict=True):
        if step.status == "failed":
            return report._replace(steps=[Step(name, "failed", f"with {imported}, at {doing}: {step.detail}")])
    return report._replace(steps=[Step(name, "passed", f"{imported} in one process")])


def clash(report: Report) -> list[Finding]:
    """Return the finding that frameworks which each work alone fail in one process; nothing if they do not."""
    failed = [step for step in report.failed if step.name in STEPS]
    if not failed:
        return []
    orders = "either order" if len(failed) == len(STEPS) else "one of the two orders"
    message = f"each framework works alone, but they fail in one process when imported in {orders}"
    fix = "keep them in separate environments, or try other releases"
    if re.search(_CRASH_IN_TRITON, report.log, re.DOTALL):
        message += "; the crash is in triton, which PyTorch loads for its first optimizer"
        fix += "; a program that imports triton before all else avoids it"
    return [finding("frameworks-clash", "error", message, fix)]
