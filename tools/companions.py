"""Install each companion beside each minor of TensorFlow, run it on the CPU, and record the results in the catalogue.

Resumable: a pair whose record agrees with companions.toml is not run again. CUDA's libraries are left out.
Usage: python tools/companions.py [--list] [--again] [PATTERN]
"""

import argparse
import contextlib
import datetime
import itertools
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from envbuilder.catalog.model import Catalog, Pairing
from envbuilder.catalog.runs import CompanionKey, CompanionRun, read_companion_runs, write_companion_runs
from envbuilder.frameworks.catalog import load_catalog
from envbuilder.frameworks.tensorflow.companions import PACKAGED_COMPANION_RUNS, first_uses
from envbuilder.frameworks.tensorflow.names import PACKAGE
from envbuilder.model.errors import PackageError, UnresolvableError
from envbuilder.model.specifiers import bound_of, satisfies
from envbuilder.model.stack import PartialStack
from envbuilder.model.versions import Numbers, numbers, show
from envbuilder.registry.configuration import load_settings
from envbuilder.registry.uv import run_uv
from envbuilder.selection.candidates import OLDEST_PYTHON, candidates_of, matching_releases
from envbuilder.selection.constraints import Constraints
from envbuilder.system import files, processes
from envbuilder.system.textio import package_toml
from envbuilder.verify import probe
from envbuilder.verify.report import Attempt, ImportJobs, read_attempts

TOOLS = Path(__file__).parent
PROGRAMS = package_toml(TOOLS / "companion_programs.toml")
COMPANIONS: list[str] = list(PROGRAMS["programs"])
SECONDS = 600.0
LONGEST_DETAIL = 200
# No GPU, and no asking whether this is one of Google's cloud machines.
PROGRAM_VARIABLES = {"CUDA_VISIBLE_DEVICES": "", "NO_GCE_CHECK": "true"}
# As in a lock, these come as wheels or not at all.
COMPILED = "numpy,scipy,pandas,h5py,grpcio,protobuf,ml-dtypes,optree,markupsafe,cffi,cryptography,pillow"


class Pair(NamedTuple):
    """A companion and a release."""

    package: str
    release: str
    pythons: tuple[Numbers, ...]  # to try in turn. Those that a row rules out are here only if it rules out all

    @property
    def key(self) -> CompanionKey:
        return CompanionKey(self.package, self.release)


def every_pair(catalog: Catalog) -> list[Pair]:
    """Return each companion with the last patch of each minor that can be installed, the newest first."""
    pairs = []
    for release in matching_releases(catalog, Constraints(source="pypi"), "linux-64"):
        if candidates_of(catalog, release):
            built_for = sorted(map(numbers, release.build.patches[release.version]), reverse=True)
            pythons = tuple(python for python in built_for if OLDEST_PYTHON <= python <= release.python)
            for package in COMPANIONS:
                stacks = [PartialStack(release.version, python) for python in pythons]
                allowed = tuple(stack.python for stack in stacks if not is_ruled_out([package], stack, catalog))
                pairs.append(Pair(package, release.version, allowed or pythons))
    return pairs


def rows_about(packages: Iterable[str], stack: PartialStack, catalog: Catalog) -> list[Pairing]:
    return [
        row
        for package in packages
        for row in catalog.of("tensorflow").pairings
        if row.package == package and row.is_about(stack)
    ]


def needs_of(packages: Iterable[str], stack: PartialStack, catalog: Catalog) -> list[str]:
    return sorted({need for row in rows_about(packages, stack, catalog) for need in row.needs})


def is_ruled_out(packages: Iterable[str], stack: PartialStack, catalog: Catalog) -> bool:
    return any(row.versions is None for row in rows_about(packages, stack, catalog))


def disagreement(pair: Pair, run: CompanionRun, catalog: Catalog) -> str:
    """Return how a record contradicts the rows, or was not made under them; nothing if they agree."""
    if run.status == "unresolvable":
        return ""  # no row is needed where the package's own requirements keep it from a release
    stack = PartialStack(pair.release, numbers(run.python))
    if stack.python not in pair.pythons:
        return f"it was run on Python {run.python}, which would not be chosen"
    if is_ruled_out(run.versions, stack, catalog):
        return "it passed, and a row rules it out" if run.status == "passed" else ""
    if run.status == "failed":
        return "it failed, and no row rules it out"
    bounds = [f"{row.package}{row.versions}" for row in rows_about(run.versions, stack, catalog)]
    for requirement in [*bounds, *needs_of(run.versions, stack, catalog)]:
        name, specifier, _ = bound_of(requirement)
        if name not in run.versions or not satisfies(run.versions[name], specifier):
            return f"it was not run with {requirement}"
    return ""


class Bench:
    """A scratch folder with an interpreter for each Python, and one environment at a time."""

    def __init__(self, folder: Path, catalog: Catalog) -> None:
        self._folder = folder
        self._catalog = catalog
        self._settings = load_settings()
        self._python = folder / "environment" / "bin" / "python"

    def run(self, pair: Pair) -> CompanionRun:
        """Run a pair on the newest Python for which it resolves."""
        for python in pair.pythons:
            stack = PartialStack(pair.release, python)
            self._uv("venv", "--clear", f"--python={self._interpreter(python)}", str(self._python.parents[1]))
            with contextlib.suppress(UnresolvableError):
                return self._install_and_run(pair.package, stack, self._resolve(pair.package, stack))
        return CompanionRun("unresolvable", str(datetime.date.today()))

    def forget_release(self) -> None:
        """Delete from the cache the large wheels that serve only one minor."""
        self._uv("cache", "clean", PACKAGE, "tensorflow-io", "tensorflow-text")

    def _uv(self, *arguments: str, feed: str = "") -> str:
        return run_uv(list(arguments), self._settings, feed=feed)

    def _interpreter(self, python: Numbers) -> Path:
        prefix = self._folder / f"python-{show(python)}"
        if not (prefix / "bin" / "python").exists():
            install = [sys.executable, str(TOOLS / "conda_programs.py"), str(prefix), "linux-64"]
            subprocess.run([*install, f"python={show(python)}"], check=True)
        return prefix / "bin" / "python"

    def _resolve(self, package: str, stack: PartialStack) -> dict[str, str]:
        """Return the versions that the rows lead to. What one package needs beside it may need more in turn."""
        catalog = self._catalog
        limits = [
            pin.requirement for pin in catalog.of("tensorflow").side_pins_of(stack.tensorflow, stack.python, "pypi")
        ]
        limits += [
            f"{row.package}{row.versions}"
            for row in catalog.of("tensorflow").pairings
            if row.versions and row.is_about(stack)
        ]
        constraints = self._folder / "constraints.txt"
        constraints.write_text("\n".join(limits))
        options = [f"--python={self._python}", f"--constraints={constraints}", f"--only-binary={COMPILED}"]

        asked = {f"{PACKAGE}=={stack.tensorflow}", package, *needs_of([package], stack, catalog)}
        while True:
            listing = self._uv("pip", "compile", "-", *options, feed="\n".join(sorted(asked)))
            versions = dict(re.findall(r"^([\w.-]+)==(\S+)", listing, re.MULTILINE))
            needs = needs_of(versions, stack, catalog)
            if asked.issuperset(needs):
                return versions
            asked.update(needs)

    def _install_and_run(self, package: str, stack: PartialStack, versions: dict[str, str]) -> CompanionRun:
        pins = [f"{name}=={version}" for name, version in versions.items()]
        try:
            self._uv("pip", "install", "--quiet", f"--python={self._python}", "--no-deps", *pins)
            attempt = self._run_program(package)
        except PackageError as error:
            attempt = Attempt(package, "raised", str(error))

        noted = {*COMPANIONS, *(row.package for row in self._catalog.of("tensorflow").pairings)}
        noted.update(bound_of(need).name for need in needs_of(versions, stack, self._catalog))
        recorded = {name: version for name, version in versions.items() if name in noted}
        run = CompanionRun("passed", str(datetime.date.today()), show(stack.python), recorded)
        if attempt.ending == "passed":
            return run
        print(f"{stack.title}: {attempt.log}", file=sys.stderr)
        without_folders = re.sub(r"/[\w./-]+/", "", " ".join(attempt.error.split()))
        return run._replace(status="failed", detail=without_folders[:LONGEST_DETAIL])

    def _run_program(self, package: str) -> Attempt:
        """Run what the `imports` step runs on first use, and then the program, through that step's own probe."""
        statements = [first_uses().get(package, ""), PROGRAMS["prelude"] + PROGRAMS["programs"][package]]
        jobs = ImportJobs({package: statements}, SECONDS)
        variables = os.environ | PROGRAM_VARIABLES | {"KERAS_HOME": str(self._folder / "keras")}
        done = processes.run([str(self._python), probe.__file__, jobs.request], env=variables)
        (attempt,) = read_attempts(done.output, jobs, on_gpu=False)
        return attempt


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only pairs whose line in --list matches")
    parser.add_argument("--list", action="store_true", help="show each pair's state, and run nothing")
    parser.add_argument("--again", action="store_true", help="run those whose record agrees too")
    arguments = parser.parse_args()
    folder = files.home() / "companions"
    folder.mkdir(parents=True, exist_ok=True)
    os.environ["ENVBUILDER_CACHE"] = str(folder / "cache")  # so that forgetting a release harms no other work
    os.environ["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")  # so that it outlives each environment
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    catalog = load_catalog()
    bench = Bench(folder, catalog)
    runs = read_companion_runs(PACKAGED_COMPANION_RUNS)

    def problem_of(pair: Pair) -> str:
        return disagreement(pair, runs[pair.key], catalog) if pair.key in runs else "not run"

    pairs = [pair for pair in every_pair(catalog) if re.search(arguments.pattern, str(pair.key))]
    for _, of_release in itertools.groupby(pairs, key=lambda pair: pair.release):
        has_run = False
        for pair in of_release:
            if not arguments.list and (arguments.again or problem_of(pair)):
                runs[pair.key], has_run = bench.run(pair), True
                latest = read_companion_runs(PACKAGED_COMPANION_RUNS)
                write_companion_runs(PACKAGED_COMPANION_RUNS, latest | {pair.key: runs[pair.key]})
            record = json.dumps(runs[pair.key].to_json()) if pair.key in runs else ""
            print(pair.key, record, problem_of(pair), flush=True)
        if has_run:
            bench.forget_release()
    return 1 if any(map(problem_of, pairs)) else 0


if __name__ == "__main__":
    sys.exit(main())
