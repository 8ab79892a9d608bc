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
from typing import Any

from packaging.specifiers import SpecifierSet
from uv import find_uv_bin

from envbuilder import api
from envbuilder.catalog import loader
from envbuilder.catalog.model import Build, Catalog
from envbuilder.machine import drivers, names
from envbuilder.machine.model import Gpu, Machine
from envbuilder.model.errors import EnvbuilderError
from envbuilder.model.specifiers import both, bound_of
from envbuilder.model.versions import numbers, show
from envbuilder.selection.candidates import OLDEST_PYTHON, Candidate, Constraints, releases, side_pins
from envbuilder.selection.choose import Attempt, attempt, select
from envbuilder.selection.stack import Stack, own_bounds
from envbuilder.system import files

RUNS = loader.DATA / "runs.json"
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


def every_release(catalog: Catalog) -> list[tuple[Build, Stack]]:
    """Each patch of the builds that were scanned, with the Python that it gets by default."""
    scanned = [build for build in catalog.builds if build.grade == "scanned" and build.platform == "linux-64"]
    asked = dict.fromkeys((build.source, version) for build in scanned for version in reversed(build.patches))
    found = (releases(catalog, Constraints(f"==={version}", None, source), "linux-64") for source, version in asked)
    return [pair for pairs in found for pair in pairs if pair[0] in scanned]


def plannable(catalog: Catalog) -> dict[str, tuple[Candidate, Machine]]:
    """Each stack, with a machine that gets it."""
    capabilities = sorted({capability for _, capability in names.known_gpus() if capability >= (3, 0)})
    sets = [(one,) for one in capabilities] + list(itertools.combinations([(3, 7), (6, 1), (8, 6), (9, 0), (12, 0)], 2))
    firsts = [None, *(driver for cuda, driver, _ in drivers.cuda_releases("linux") if cuda >= (10, 0))]
    machines = [
        Machine("linux", tuple(Gpu(f"compute capability {show(c)}", c) for c in gpus), driver, glibc=glibc)
        for glibc in (None, (2, 17))
        for driver in firsts
        for gpus in sets
    ]
    found: dict[str, tuple[Candidate, Machine]] = {}
    for build, default in every_release(catalog):
        pythons = [p for p in map(numbers, build.patches[default.tensorflow or ""]) if p >= OLDEST_PYTHON]
        winners: dict[object, tuple[Candidate, Machine]] = {}
        for machine in machines:
            if build.source == "pypi":
                best: Attempt | None = attempt([machine], build, default, Constraints(), catalog)
            else:  # conda-forge has several builds of one version, which compete
                best = select([machine], Constraints(f"=={build.version}", default.python, build.source), catalog).best
            if best and best.candidate and best.build == build:
                winners.setdefault(best.stack, (best.candidate, machine))
        for python, (candidate, machine) in itertools.product(pythons, winners.values()):
            stack = candidate.stack._replace(python=python)
            found[stack.key] = candidate._replace(stack=stack), machine
    return found


def smoke(project: Path) -> str:
    """The last line of the failure, or nothing."""
    command = [sys.executable, "-m", "envbuilder", "run", "--", "python", "-c", SMOKE]
    done = subprocess.run(command, cwd=project, capture_output=True, text=True, timeout=900, check=False)
    errors = [line for line in done.stderr.splitlines() if re.match(r"[\w.]*(Error|Exception)\b", line)]
    return (errors or [f"exit status {done.returncode}"])[-1][:200] if done.returncode else ""


def without_pins(candidate: Candidate, prefix: Path, project: Path, catalog: Catalog) -> dict[str, str]:
    """How the release fails when each side pin is broken. A pin with no failure is not needed."""
    found = {}
    for pin in side_pins(catalog, candidate.build, candidate.stack):
        name, specifier, _ = bound_of(pin["require"])
        (upper_bound,) = SpecifierSet(specifier)
        own = both(f">={upper_bound.version}", own_bounds(candidate.build, candidate.stack).get(name))
        install = [find_uv_bin(), "pip", "install", "-q", "--no-config", f"--python={prefix}/bin/python", "--no-deps"]
        install += ["--only-binary=:all:", f"--cache-dir={files.cache() / 'uv'}"]
        if subprocess.run([*install, name + own], check=False).returncode == 0:
            found[pin["require"]] = smoke(project)
            subprocess.run([*install, pin["require"]], check=True)
    return found


def stub_driver(prefix: Path) -> None:
    """TensorFlow 1.13 links against libcuda, so it gets one whose every function says that there is no device."""
    binaries = [
        *prefix.glob("lib/python3.?/site-packages/tensorflow/*.so"),
        *prefix.rglob("_pywrap_tensorflow_internal.so"),
    ]
    listing = subprocess.run(["nm", "-D", "--undefined-only", *binaries], capture_output=True, text=True, check=True)
    source = "".join(f"int {name}() {{ return 100; }}" for name in set(re.findall(r"\bcu[A-Z]\w+", listing.stdout)))
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", f"{prefix}/.envbuilder/lib/libcuda.so.1"]
    subprocess.run(command, input=source, text=True, check=True)


def run(candidate: Candidate, machine: Machine, catalog: Catalog, is_first: bool, try_pins: bool) -> dict[str, Any]:
    """Keras is tried only in the first of the stacks that differ in nothing but their CUDA libraries."""
    stack, result, project = candidate.stack, dict[str, Any](), files.home() / "matrix"
    files.remove_tree(project)
    project.mkdir(parents=True)
    (project / "envbuilder.toml").touch()
    try:
        python = show(stack.python or ())
        outcome = api.create(
            "matrix", machine, project=project, tf=f"=={stack.tensorflow}", python=python, source=stack.source
        )
        assert outcome.stack == stack, f"planned {outcome.stack}"
        if not outcome.has_run:
            stub_driver(outcome.prefix)
            outcome, result["driver"] = api.create("matrix", machine, project=project), "stub"
            assert outcome.has_run
        failures = [f"{step['name']}: {step['detail'][:200]}" for step in outcome.steps if step["status"] == "failed"]
        problem = "; ".join(failures) or (smoke(project) if is_first else "")
        result["xla"] = outcome.steps[-1]["status"]
        if try_pins and not problem and stack.source == "pypi":
            result["without"] = without_pins(candidate, outcome.prefix, project, catalog)
    except EnvbuilderError as error:
        problem = " ".join(str(error).split())[:400]
    subprocess.run(
        [sys.executable, "-m", "envbuilder", "remove", "matrix"], cwd=project, capture_output=True, check=False
    )
    status = {"status": "failed", "detail": problem} if problem else {"status": "passed"}
    return {**status, "date": str(datetime.date.today()), **result}


def forget_tensorflow(version: str) -> None:
    """Each of its wheels serves only a few stacks, while CUDA's serve many."""
    places = (f"files/*/{{}}-{version}-cp*.whl", f"uv/archive-*/*/{{}}-{version}.dist-info")
    for place, name in itertools.product(places, ("tensorflow", "tensorflow_gpu")):
        for path in list(files.cache().glob(place.format(name))):
            files.remove_tree(path.parent)
    if shutil.disk_usage(files.home()).free < KEEP_FREE:
        subprocess.run([sys.executable, "-m", "envbuilder", "clean"], check=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only stacks whose line in --list matches")
    parser.add_argument("--list", action="store_true", help="show each stack's state, and run nothing")
    parser.add_argument("--again", action="store_true", help="run those that have passed too")
    arguments = parser.parse_args()
    os.environ["PYTHONPYCACHEPREFIX"] = str(files.home() / "matrix-bytecode")  # so that it outlives each environment
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    catalog = loader.load()
    runs, catalog.runs = catalog.runs, {}  # so that a stack that failed is planned, and tried, again
    stacks = {key: value for key, value in plannable(catalog).items() if re.search(arguments.pattern, key)}
    defaults = {(stack.source, stack.tensorflow, stack.python) for _, stack in every_release(catalog)}
    for (_, version, _), group in itertools.groupby(stacks.items(), key=lambda item: item[0].split()[:3]):
        ran = False
        for key, (candidate, machine) in group:
            if not arguments.list and (arguments.again or runs.get(key, {}).get("status") != "passed"):
                is_default = (candidate.stack.source, version, candidate.stack.python) in defaults
                runs[key], ran = run(candidate, machine, catalog, not ran, is_default and not ran), True
                stored = json.loads(RUNS.read_text())["runs"] | {key: runs[key]}
                rows = ",\n".join(f"{json.dumps(name)}: {json.dumps(stored[name])}" for name in sorted(stored))
                files.write_atomically(RUNS, f'{{"version": 1, "runs": {{\n{rows}\n}}}}\n')
            print(key, json.dumps(runs.get(key, "not run")), flush=True)
        if ran:
            forget_tensorflow(version)
    return 0 if all(key in runs for key in stacks) else 1


if __name__ == "__main__":
    sys.exit(main())
