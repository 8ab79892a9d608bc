"""Run the real probe for each release on each kind of GPU, over a driver that computes nothing, and record how it did.

It fails if a rehearsal disagrees with the rules, and names the log. Resumable: what is recorded, and agrees, is not
run again. Usage: python -m tools.rehearse [--list] [--again] [PATTERN]
"""

import argparse
import datetime
import itertools
import re
import subprocess
import sys
from pathlib import Path

from envbuilder import api
from envbuilder.catalog.rehearsals import Rehearsal, read_rehearsals, write_rehearsals
from envbuilder.commands.run import prepare_launch
from envbuilder.environment.installation import Installation
from envbuilder.frameworks.catalog import load_catalog
from envbuilder.frameworks.tensorflow.catalog import PACKAGED_REHEARSALS
from envbuilder.model.versions import show
from envbuilder.project.manifest import find_manifest
from envbuilder.system import files
from envbuilder.verify.report import Report
from tests.support import accepting
from tests.support.accepting.rehearsal import Scene, rehearse
from tools.matrix import forget_tensorflow, share_bytecode
from tools.trials import Trial, every_trial

_NAME = "rehearsal"  # of the project and of its environment
_LONGEST_DETAIL = 160


def install(trial: Trial) -> Installation:
    """Install a trial's stack in a new project, and prove it on the CPU, where the numbers can be compared."""
    project, stack = files.home() / _NAME, trial.stack
    files.remove_tree(project)
    project.mkdir(parents=True)
    (project / "envbuilder.toml").touch()
    release, python = f"=={stack.tensorflow}", show(stack.python)
    outcome = api.create(_NAME, trial.installed_for, project=project, tf=release, python=python, source=stack.source)
    if outcome.failed or outcome.stack.as_whole() != stack:
        raise RuntimeError(f"{stack} was wanted; {outcome.stack} gave {outcome.steps}")
    return prepare_launch(find_manifest(project), _NAME).installation


def remove_environment() -> None:
    command = [sys.executable, "-m", "envbuilder", "remove", _NAME]
    subprocess.run(command, cwd=files.home() / _NAME, capture_output=True, check=True)


def why_it_failed(report: Report) -> str:
    """Return the first failed step, with the plainest line about it."""
    step = report.failed[0]
    plain_line = re.search(r"(?:simulated driver: |LLVM ERROR: )(.*?)(\. |$)", report.log, re.MULTILINE)
    return f"{step.name}: {plain_line[1] if plain_line else ' '.join(step.detail.split())}"[:_LONGEST_DETAIL]


def record(trial: Trial, report: Report) -> Rehearsal:
    _, capability, driver_cuda = trial.key
    rehearsal = Rehearsal(trial.stack, capability, driver_cuda, "passed", str(datetime.date.today()))
    if report.failed:
        rehearsal = rehearsal._replace(status="failed", detail=why_it_failed(report))
    with files.exclusive(files.cache() / "rehearsals.lock", "the record of rehearsals"):
        others = [each for each in read_rehearsals(PACKAGED_REHEARSALS) if each.key != rehearsal.key]
        write_rehearsals(PACKAGED_REHEARSALS, [*others, rehearsal])
    return rehearsal


def run_trials(trials: list[Trial], driver: Path) -> None:
    """Rehearse the trials of one release, installing each of its stacks once."""
    for stack in dict.fromkeys(trial.stack for trial in trials):
        of_stack = [trial for trial in trials if trial.stack == stack]
        reports = rehearse(install(of_stack[0]), [Scene(trial.machine) for trial in of_stack], driver)
        for trial, report in zip(of_stack, reports, strict=True):
            rehearsal = record(trial, report)
            print(f"{trial}: {rehearsal.status} {rehearsal.detail}", flush=True)
            if not trial.agrees_with(rehearsal):
                log = files.home() / "rehearsal-logs" / f"{'-'.join(map(show, trial.key))}.log"
                files.write_atomically(log, report.log)
                print(f"  that disagrees with the rules; see {log}", flush=True)
        remove_environment()


def unsettled(trials: list[Trial]) -> list[Trial]:
    """Return the trials that have no record, or one that disagrees with the rules."""
    recorded = {each.key: each for each in read_rehearsals(PACKAGED_REHEARSALS)}
    return [trial for trial in trials if trial.key not in recorded or not trial.agrees_with(recorded[trial.key])]


def forget_outdated(trials: list[Trial]) -> None:
    """Delete the records of machines that are no longer among the trials."""
    keys = {trial.key for trial in trials}
    write_rehearsals(PACKAGED_REHEARSALS, [each for each in read_rehearsals(PACKAGED_REHEARSALS) if each.key in keys])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only trials whose line in --list matches")
    parser.add_argument("--list", action="store_true", help="show what is still to be run, and run nothing")
    parser.add_argument("--again", action="store_true", help="run what is recorded too")
    arguments = parser.parse_args()
    share_bytecode()
    catalog = load_catalog()
    catalog.of("tensorflow").rehearsals = {}  # so that a stack that failed is planned, and tried, again

    trials = [trial for trial in every_trial(catalog) if re.search(arguments.pattern, str(trial))]
    waiting = trials if arguments.again else unsettled(trials)
    if arguments.list:
        print(*waiting, f"{len(waiting)} of {len(trials)} are to be run", sep="\n")
        return 0
    if not arguments.pattern:
        forget_outdated(trials)
    if waiting:
        driver = accepting.build(files.home() / "accepting-driver")
        for version, of_release in itertools.groupby(waiting, key=lambda trial: trial.stack.tensorflow):
            run_trials(list(of_release), driver)
            forget_tensorflow(version)
    left = unsettled(trials)
    print(f"{len(trials) - len(left)} of {len(trials)} rehearsals agree with the rules", *left, sep="\n")
    return 1 if left else 0


if __name__ == "__main__":
    sys.exit(main())
