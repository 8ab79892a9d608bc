"""Lock, install and run every stack that `plan` can return on Linux, and record the results in the catalogue.

Resumable: a stack that has passed is not run again. Usage: python tools/matrix.py [--list] [--again] [PATTERN]
"""

from __future__ import annotations

import argparse
import datetime
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from uv import find_uv_bin

from envbuilder import api
from envbuilder.catalog.model import Candidate, Catalog, Run
from envbuilder.catalog.runs import read_runs, run_key, write_runs
from envbuilder.frameworks.builds import needed_side_pins, own_bounds
from envbuilder.frameworks.catalog import load_catalog
from envbuilder.frameworks.tensorflow.catalog import PACKAGED_RUNS
from envbuilder.frameworks.tensorflow.names import GPU_PACKAGE, PACKAGE
from envbuilder.frameworks.tensorflow.verification import OPTIONAL_STEP
from envbuilder.machine import drivers, names
from envbuilder.machine.model import Gpu, Machine
from envbuilder.model.errors import EnvbuilderError
from envbuilder.model.specifiers import both
from envbuilder.model.stack import Stack
from envbuilder.model.versions import numbers, show
from envbuilder.selection.candidates import OLDEST_PYTHON, Release, matching_releases
from envbuilder.selection.choose import Choice, select, try_release
from envbuilder.selection.constraints import Constraints
from envbuilder.system import files

KEEP_FREE = 15e9
# What people do next, and what the side pins are for.
SMOKE = """
import importlib.util, os, numpy, tensorflow as tf
keras = tf.keras
model = keras.Sequential([keras.layers.Conv2D(2, 3, input_shape=(8, 8, 1)), keras.layers.Flatten()])
model.compile("sgd", "mean_squared_error")
x = numpy.ones((4, 8, 8, 1), "float32")
model.fit(x, numpy.ones((4, 72), "float32"), verbose=0)
model.save("model.h5")
assert numpy.allclose(keras.models.load_model("model.h5").predict(x), model.predict(x))
keras.Sequential([keras.layers.LSTM(2, input_shape=(3, 1))])
if tuple(map(int, tf.__version__.split(".")[:2])) < (2, 16):
    tf.estimator.Estimator
if importlib.util.find_spec("tensorboard"):
    import tensorboard.default
os._exit(0)
"""


class Trial(NamedTuple):
    """A stack to run, and a machine for which it is chosen."""

    candidate: Candidate
    machine: Machine


def every_release(catalog: Catalog) -> list[Release]:
    """Return each patch of the builds that were scanned, with the Python that it gets by default."""
    scanned = [
        build for build in catalog.of("tensorflow").builds if build.grade == "scanned" and build.platform == "linux-64"
    ]
    patches = dict.fromkeys((build.source, version) for build in scanned for version in reversed(build.patches))
    found = []
    for source, version in patches:
        releases = matching_releases(catalog, Constraints(f"==={version}", source=source), "linux-64")
        found += [release for release in releases if release.build in scanned]
    return found


def sample_machines() -> list[Machine]:
    """Return every GPU and some pairs of them, under every driver, with a current and an old C library."""
    capabilities = sorted({capability for _, capability in names.known_gpus() if capability >= (3, 0)})
    pairs = itertools.combinations([(3, 7), (6, 1), (8, 6), (9, 0), (12, 0)], 2)
    gpu_sets = [*((one,) for one in capabilities), *pairs]
    first_drivers = [driver for cuda, driver, _ in drivers.cuda_releases("linux") if cuda >= (10, 0)]
    return [
        Machine("linux", tuple(Gpu(f"compute capability {show(each)}", each) for each in gpus), driver, glibc=glibc)
        for glibc in (None, (2, 17))
        for driver in (None, *first_drivers)
        for gpus in gpu_sets
    ]


def choice_of(release: Release, machine: Machine, catalog: Catalog) -> Choice | None:
    """Return the stack that a machine gets when it asks for this release; None if it gets none of this build."""
    build = release.build
    if build.source == "pypi":
        return try_release([machine], release, Constraints(), catalog).choice
    # conda-forge has several builds of one version, which compete.
    best = select([machine], Constraints(f"=={build.version}", release.python, build.source), catalog).best
    return best if best and best.build == build else None


def plannable(catalog: Catalog) -> dict[Stack, Trial]:
    """Return each stack that `plan` can give, with a machine that gets it."""
    machines = sample_machines()
    found = {}
    for release in every_release(catalog):
        winners: dict[Stack, Trial] = {}
        for machine in machines:
            if choice := choice_of(release, machine, catalog):
                winners.setdefault(choice.stack, Trial(choice.candidate, machine))
        pythons = [python for python in map(numbers, release.build.patches[release.version]) if python >= OLDEST_PYTHON]
        for python, (candidate, machine) in itertools.product(pythons, winners.values()):
            stack = candidate.stack._replace(python=python)
            found[stack] = Trial(candidate._replace(stack=stack), machine)
    return found


def smoke(project: Path) -> str:
    """Train, save and load a small model. Return the last line of the failure, or nothing."""
    command = [sys.executable, "-m", "envbuilder", "run", "--", "python", "-c", SMOKE]
    done = subprocess.run(command, cwd=project, capture_output=True, text=True, timeout=900, check=False)
    errors = [line for line in done.stderr.splitlines() if re.match(r"[\w.]*(Error|Exception)\b", line)]
    return (errors or [f"exit status {done.returncode}"])[-1][:200] if done.returncode else ""


def without_pins(candidate: Candidate, prefix: Path, project: Path, catalog: Catalog) -> dict[str, str]:
    """Return how the release fails when each side pin is broken. A pin with no failure is not needed."""
    build, version, python = candidate.build, candidate.stack.tensorflow, candidate.stack.python
    found = {}
    for pin in needed_side_pins(catalog, build, version, python):
        name, specifier, _ = pin.bound
        (bound,) = SpecifierSet(specifier)
        beyond = f"<{bound.version}" if pin.is_lower_bound else f">={bound.version}"
        own = both(beyond, own_bounds(build, version, python).get(name))
        install = [find_uv_bin(), "pip", "install", "-q", "--no-config", f"--python={prefix}/bin/python", "--no-deps"]
        install += ["--only-binary=:all:", f"--cache-dir={files.cache() / 'uv'}"]
        if subprocess.run([*install, name + own], check=False).returncode == 0:
            found[pin.requirement] = smoke(project)
            subprocess.run([*install, pin.requirement], check=True)
    return found


def stub_driver(prefix: Path) -> None:
    """Give TensorFlow 1.13, which links to libcuda, one whose every function says that there is no device."""
    binaries = [
        *prefix.glob("lib/python3.?/site-packages/tensorflow/*.so"),
        *prefix.rglob("_pywrap_tensorflow_internal.so"),
    ]
    listing = subprocess.run(["nm", "-D", "--undefined-only", *binaries], capture_output=True, text=True, check=True)
    source = "".join(f"int {name}() {{ return 100; }}" for name in set(re.findall(r"\bcu[A-Z]\w+", listing.stdout)))
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", f"{prefix}/.envbuilder/lib/libcuda.so.1"]
    subprocess.run(command, input=source, text=True, check=True)


def run_stack(trial: Trial, catalog: Catalog, try_keras: bool, try_pins: bool) -> Run:
    """Install and verify a stack in a new project, and delete it again."""
    project = files.home() / "matrix"
    files.remove_tree(project)
    project.mkdir(parents=True)
    (project / "envbuilder.toml").touch()
    stack = trial.candidate.stack
    result = Run("passed", str(datetime.date.today()))
    try:
        outcome = api.create(
            "matrix",
            trial.machine,
            project=project,
            tf=f"=={stack.tensorflow}",
            python=show(stack.python),
            source=stack.source,
        )
        assert outcome.stack.as_whole() == stack, f"planned {outcome.stack}"
        if not outcome.has_run:
            stub_driver(outcome.prefix)
            result = result._replace(driver="stub")
            outcome = api.create("matrix", trial.machine, project=project)
            assert outcome.has_run
        problem = "; ".join(f"{step.name}: {step.detail[:200]}" for step in outcome.steps if step.status == "failed")
        if try_keras and not problem:
            problem = smoke(project)
        result = result._replace(xla=next(step.status for step in outcome.steps if step.name == OPTIONAL_STEP))
        if try_pins and not problem and stack.source == "pypi":
            result = result._replace(without=without_pins(trial.candidate, outcome.prefix, project, catalog))
    except EnvbuilderError as error:
        problem = " ".join(str(error).split())[:400]
    remove = [sys.executable, "-m", "envbuilder", "remove", "matrix"]
    subprocess.run(remove, cwd=project, capture_output=True, check=False)
    return result._replace(status="failed", detail=problem) if problem else result


def forget_tensorflow(version: str) -> None:
    """Delete a release from the cache. Each of its wheels serves only a few stacks, while CUDA's serve many."""
    places = (f"files/*/{{}}-{version}-cp*.whl", f"uv/archive-*/*/{{}}-{version}.dist-info")
    for place, name in itertools.product(places, (PACKAGE, GPU_PACKAGE.replace("-", "_"))):
        for path in list(files.cache().glob(place.format(name))):
            files.remove_tree(path.parent)
    if shutil.disk_usage(files.home()).free < KEEP_FREE:
        subprocess.run([sys.executable, "-m", "envbuilder", "clean"], check=True)


def share_bytecode() -> None:
    """Make child processes keep their bytecode in one folder, which outlives each environment."""
    os.environ["PYTHONPYCACHEPREFIX"] = str(files.home() / "matrix-bytecode")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only stacks whose line in --list matches")
    parser.add_argument("--list", action="store_true", help="show each stack's state, and run nothing")
    parser.add_argument("--again", action="store_true", help="run those that have passed too")
    arguments = parser.parse_args()
    share_bytecode()
    catalog = load_catalog()
    runs, catalog.of("tensorflow").runs = (
        catalog.of("tensorflow").runs,
        {},
    )  # so that a stack that failed is planned, and tried, again
    trials = {
        stack: trial for stack, trial in plannable(catalog).items() if re.search(arguments.pattern, run_key(stack))
    }
    defaults = {(release.build.source, release.version, release.python) for release in every_release(catalog)}
    # The stacks of a family differ only in their CUDA libraries, so Keras and the side pins are tried in one.
    for family, stacks in itertools.groupby(trials, key=lambda stack: (stack.source, stack.tensorflow, stack.python)):
        is_first = True
        for stack in stacks:
            has_passed = stack in runs and runs[stack].status == "passed"
            if not arguments.list and (arguments.again or not has_passed):
                try_pins = is_first and family in defaults
                runs[stack] = run_stack(trials[stack], catalog, try_keras=is_first, try_pins=try_pins)
                write_runs(PACKAGED_RUNS, read_runs(PACKAGED_RUNS, "tensorflow") | {stack: runs[stack]})
                is_first = False
            print(run_key(stack), json.dumps(runs[stack].to_json() if stack in runs else "not run"), flush=True)
        if not is_first:
            forget_tensorflow(stack.tensorflow)
    return 0 if all(stack in runs for stack in trials) else 1


if __name__ == "__main__":
    sys.exit(main())
