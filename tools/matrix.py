"""Lock, install and run stacks that `plan` can return on Linux, and record the results in the catalogue.

Of TensorFlow that is every one. Of PyTorch and JAX, it is those of each minor's last patch with its default Python.
Resumable: a stack that has passed is not run again. Usage: python -m tools.matrix [--list] [--again] [PATTERN]
"""

from __future__ import annotations

import argparse
import contextlib
import datetime
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from uv import find_uv_bin

from envbuilder import api
from envbuilder.catalog.model import Candidate, Catalog, Run, SidePin
from envbuilder.catalog.runs import StoredRuns, run_key, write_runs
from envbuilder.catalog.sections import RUNS_FILE
from envbuilder.cuda.packages import is_nvidia_wheel
from envbuilder.environment.inventory import package_of
from envbuilder.frameworks.builds import declared_bounds, needed_side_pins, own_bounds
from envbuilder.frameworks.catalog import DATA_OF, load_catalog
from envbuilder.frameworks.names import framework_of
from envbuilder.frameworks.tensorflow.names import GPU_PACKAGE, PACKAGE
from envbuilder.frameworks.tensorflow.verification import OPTIONAL_STEP
from envbuilder.frameworks.torch.names import DOMAIN_LIBRARIES
from envbuilder.machine import drivers, names
from envbuilder.machine.model import Gpu, Machine
from envbuilder.model.errors import DiskFullError, EnvbuilderError, NetworkError, UnresolvableError
from envbuilder.model.kinds import FRAMEWORKS, Framework
from envbuilder.model.specifiers import both, normalise, satisfies
from envbuilder.model.stack import Stack
from envbuilder.model.versions import numbers, show
from envbuilder.selection.candidates import OLDEST_PYTHON, Release, matching_releases
from envbuilder.selection.choose import select, try_release
from envbuilder.selection.constraints import Constraints
from envbuilder.system import files
from envbuilder.system.parsing import package_toml
from envbuilder.verify.result import Outcome
from tools.minors import last_patches

KEEP_FREE = 15e9
PROGRAMS = package_toml(Path(__file__).parent / "matrix_programs.toml")
# These are installed and run with each release of their framework.
BESIDE: dict[Framework, tuple[str, ...]] = {"torch": DOMAIN_LIBRARIES}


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


def minors_and_pinned_patches(catalog: Catalog, framework: Framework) -> list[Release]:
    """Return the last patch of each minor, and a release for each side pin that none of those needs."""

    def pins_of(release: Release) -> set[SidePin]:
        return set(catalog.of(framework).side_pins_of(release.version, release.python, "pypi"))

    found = last_patches(catalog, framework)
    for release in matching_releases(catalog, Constraints.only(framework), "linux-64"):
        if pins_of(release).difference(*map(pins_of, found)):
            found.append(release)
    # In this order, each stack can use most of the wheels of the one before it.
    return sorted(found, key=lambda release: release.build.cuda[0], reverse=True)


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


def is_chosen(release: Release, machine: Machine, catalog: Catalog) -> bool:
    """Return whether a machine that can run this build gets it, when it asks for the release."""
    build = release.build
    if build.source == "pypi" and not build.is_plugin:
        return True
    # conda-forge has several builds of one version, and JAX several plugins, which compete.
    wanted = Constraints.only(build.framework, f"=={build.version}")
    best = select([machine], wanted._replace(python=release.python, source=build.source), catalog).best
    return best is not None and best.build == build


def stacks_of(release: Release, machines: list[Machine], catalog: Catalog) -> dict[Stack, Trial]:
    """Return each stack that one of `machines` gets of a release, with the first such machine."""
    winners: dict[Stack, Trial] = {}
    for machine in machines:
        choice = try_release([machine], release, Constraints.only(release.build.framework), catalog).choice
        if choice and choice.stack not in winners and is_chosen(release, machine, catalog):
            winners[choice.stack] = Trial(choice.candidate, machine)
            if release.build.recipe == "own":  # its CUDA is the same everywhere
                break
    return winners


def plannable(catalog: Catalog, framework: Framework) -> dict[Stack, Trial]:
    """Return each of a framework's stacks that is to be run, with a machine that gets it."""
    machines = sample_machines()
    found: dict[Stack, Trial] = {}
    if framework != "tensorflow":
        for release in minors_and_pinned_patches(catalog, framework):
            found |= stacks_of(release, machines, catalog)
        return found
    for release in every_release(catalog):
        winners = stacks_of(release, machines, catalog)
        pythons = [python for python in map(numbers, release.build.patches[release.version]) if python >= OLDEST_PYTHON]
        for python, (candidate, machine) in itertools.product(pythons, winners.values()):
            stack = candidate.stack._replace(python=python)
            found[stack] = Trial(candidate._replace(stack=stack), machine)
    return found


def smoke(framework: Framework, project: Path) -> str:
    """Run the framework's small program. Return the last line of the failure, or nothing."""
    command = [sys.executable, "-m", "envbuilder", "run", "--", "python", "-c", PROGRAMS[framework]]
    done = subprocess.run(command, cwd=project, capture_output=True, text=True, timeout=900, check=False)
    errors = [line for line in done.stderr.splitlines() if re.match(r"[\w.]*(Error|Exception)\b", line)]
    return (errors or [f"exit status {done.returncode}"])[-1][:200] if done.returncode else ""


def without_pins(candidate: Candidate, prefix: Path, project: Path, catalog: Catalog) -> dict[str, str]:
    """Return how the release fails when each side pin is broken. A pin with no failure is not needed."""
    build, version, python = candidate.build, candidate.stack.version, candidate.stack.python
    found = {}
    for pin in needed_side_pins(catalog, build, version, python):
        name, specifier, _ = pin.bound
        (bound,) = SpecifierSet(specifier)
        beyond = f"<{bound.version}" if pin.is_lower_bound else f">={bound.version}"
        own = both(beyond, own_bounds(build, version, python).get(name))
        install = [find_uv_bin(), "pip", "install", "-q", "--no-config", f"--python={prefix}/bin/python", "--no-deps"]
        install += ["--only-binary=:all:", f"--cache-dir={files.cache() / 'uv'}"]
        if subprocess.run([*install, name + own], check=False).returncode == 0:
            found[pin.requirement] = smoke(build.framework, project)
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


def create(trial: Trial, project: Path, packages: Sequence[str]) -> Outcome:
    """Create a trial's environment in a new project."""
    files.remove_tree(project)
    project.mkdir(parents=True)
    (project / "envbuilder.toml").touch()
    stack = trial.candidate.stack
    asked = {framework: f"=={version}" for framework, version in stack.versions.items()}
    return api.create(
        "matrix",
        trial.machine,
        project=project,
        tf=asked.get("tensorflow"),
        torch=asked.get("torch"),
        jax=asked.get("jax"),
        python=show(stack.python),
        source=stack.source,
        packages=packages,
    )


def create_with_companions(trial: Trial, project: Path) -> Outcome:
    """Create it with the packages that go beside its framework; alone, if they are not built for its Python."""
    if companions := BESIDE.get(trial.candidate.stack.lead):
        with contextlib.suppress(UnresolvableError):
            return create(trial, project, companions)
    return create(trial, project, ())


def installed_in(prefix: Path) -> dict[str, str]:
    """Return the version of each package that an environment has from a wheel."""
    labels = (path.stem.partition("-") for path in prefix.glob("lib/python3*/site-packages/*.dist-info"))
    return {normalise(name): version for name, _, version in labels}


def run_stack(trial: Trial, catalog: Catalog, try_program: bool, try_pins: bool) -> tuple[Run, dict[str, str]]:
    """Install and verify a stack in a new project, and delete it again. Return how it went, and what it installed."""
    project = files.home() / "matrix"
    stack = trial.candidate.stack
    result = Run("passed", str(datetime.date.today()))
    installed = {}
    try:
        outcome = create_with_companions(trial, project)
        assert outcome.stack.as_whole() == stack, f"planned {outcome.stack}"
        installed = installed_in(outcome.prefix)
        if not outcome.has_run:
            stub_driver(outcome.prefix)
            result = result._replace(driver="stub")
            outcome = api.create("matrix", trial.machine, project=project)
            assert outcome.has_run
        problem = "; ".join(f"{step.name}: {step.detail[:200]}" for step in outcome.steps if step.status == "failed")
        if try_program and not problem:
            problem = smoke(stack.lead, project)
        result = result._replace(
            xla=next((step.status for step in outcome.steps if step.name == OPTIONAL_STEP), None),
            beside={name: installed[name] for name in BESIDE.get(stack.lead, ()) if name in installed} or None,
        )
        if try_pins and not problem and stack.source == "pypi":
            result = result._replace(without=without_pins(trial.candidate, outcome.prefix, project, catalog))
    except (DiskFullError, NetworkError):
        raise  # it says nothing of the stack, which a recorded failure would keep from being planned
    except EnvbuilderError as error:
        problem = " ".join(str(error).split())[:400]
    finally:
        remove = [sys.executable, "-m", "envbuilder", "remove", "matrix"]
        subprocess.run(remove, cwd=project, capture_output=True, check=False)
    problem = problem.replace(str(files.home()), "$ENVBUILDER_HOME")
    return result._replace(status="failed", detail=problem) if problem else result, installed


def forget_wheels(name: str, version: str) -> None:
    """Delete a release's wheels from the cache, both packed and unpacked."""
    stem = f"{name.replace('-', '_')}-{version}"
    for place in (f"files/*/{stem}-*.whl", f"uv/archive-*/*/{stem}.dist-info"):
        for path in list(files.cache().glob(place)):
            files.remove_tree(path.parent)


def forget_tensorflow(version: str) -> None:
    """Delete a release from the cache. Each of its wheels serves only a few stacks, while CUDA's serve many."""
    for name in (PACKAGE, GPU_PACKAGE):
        forget_wheels(name, version)
    if shutil.disk_usage(files.home()).free < KEEP_FREE:
        subprocess.run([sys.executable, "-m", "envbuilder", "clean"], check=True)


class LargeWheels:
    """What runs of PyTorch and JAX have put into the cache. Nearly every minor brings gigabytes of its own."""

    def __init__(self) -> None:
        self._held: set[tuple[str, str]] = set()
        self._there_before = {package_of(path.name) for path in files.cache().glob("uv/archive-*/*/*.dist-info")}

    def add(self, installed: dict[str, str]) -> None:
        large = (name for name in installed if framework_of(name) or is_nvidia_wheel(name) or name == "triton")
        self._held |= {(name, installed[name]) for name in large} - self._there_before

    def keep_only(self, wanted: dict[str, str]) -> None:
        """Delete those that meet none of the specifiers in `wanted`."""
        for name, version in list(self._held):
            if name not in wanted or not satisfies(version, wanted[name]):
                forget_wheels(name, version)
                self._held.remove((name, version))


def share_bytecode() -> None:
    """Make child processes keep their bytecode in one folder, which outlives each environment."""
    os.environ["PYTHONPYCACHEPREFIX"] = str(files.home() / "matrix-bytecode")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def line_of(stack: Stack) -> str:
    return f"{stack.lead} {run_key(stack)}"


def record(stack: Stack, run: Run) -> None:
    path = DATA_OF[stack.lead] / RUNS_FILE
    write_runs(path, {**StoredRuns(path, stack.lead), stack: run})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only stacks whose line in --list matches")
    parser.add_argument("--list", action="store_true", help="show each stack's state, and run nothing")
    parser.add_argument("--again", action="store_true", help="run those that have passed too")
    arguments = parser.parse_args()
    share_bytecode()
    catalog = load_catalog()
    runs: dict[Stack, Run] = {}
    for section in map(catalog.of, FRAMEWORKS):
        runs |= section.runs
        section.runs = {}  # so that a stack that failed is planned, and tried, again
    # Finding the stacks takes minutes, so a pattern that starts with a framework's name spares the others.
    frameworks = [each for each in FRAMEWORKS if arguments.pattern.startswith(each)] or FRAMEWORKS
    every_trial = (item for framework in frameworks for item in plannable(catalog, framework).items())
    trials = {stack: trial for stack, trial in every_trial if re.search(arguments.pattern, line_of(stack))}
    defaults = {(release.build.source, release.version, release.python) for release in every_release(catalog)}
    large_wheels = LargeWheels()
    # The stacks of a family differ only in their CUDA libraries, so the program and the side pins are tried in one.
    families = itertools.groupby(trials, key=lambda stack: (stack.lead, (stack.source, stack.version, stack.python)))
    for (framework, family), stacks in families:
        is_tensorflow = framework == "tensorflow"
        is_first = True
        for stack in stacks:
            has_passed = stack in runs and runs[stack].status == "passed"
            if not arguments.list and (arguments.again or not has_passed):
                large_wheels.keep_only(declared_bounds(trials[stack].candidate.build, stack.python))
                try_pins = is_first and (family in defaults or not is_tensorflow)
                runs[stack], installed = run_stack(trials[stack], catalog, try_program=is_first, try_pins=try_pins)
                large_wheels.add({} if is_tensorflow else installed)
                record(stack, runs[stack])
                is_first = False
            print(line_of(stack), json.dumps(runs[stack].to_json() if stack in runs else "not run"), flush=True)
        if is_tensorflow and not is_first:
            forget_tensorflow(stack.tensorflow)
    large_wheels.keep_only({})
    return 0 if all(stack in runs for stack in trials) else 1


if __name__ == "__main__":
    sys.exit(main())
