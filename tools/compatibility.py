"""Print docs/compatibility.md from the catalogue and the rules."""

from __future__ import annotations

from envbuilder.catalog.model import Catalog
from envbuilder.catalog.runs import CompanionKey, CompanionRun, read_companion_runs
from envbuilder.frameworks.catalog import load_catalog
from envbuilder.frameworks.known_faults import rehearsal_of
from envbuilder.frameworks.tensorflow.companions import PACKAGED_COMPANION_RUNS
from envbuilder.frameworks.tensorflow.support import case_of
from envbuilder.machine import drivers
from envbuilder.machine.model import Gpu, Machine
from envbuilder.model.findings import errors_in
from envbuilder.model.versions import Numbers, show
from envbuilder.selection.advice import oldest_driver
from envbuilder.selection.candidates import Release, candidates_of, matching_releases
from envbuilder.selection.choose import try_release
from envbuilder.selection.constraints import Constraints
from envbuilder.selection.rules import judge
from envbuilder.system.templates import render

CAPABILITIES = [(3, 0), (3, 7), (5, 2), (6, 1), (7, 0), (7, 5), (8, 6), (8, 9), (9, 0), (10, 0), (10, 3), (12, 0)]


def cell(release: Release, capability: Numbers, catalog: Catalog) -> str:
    """Return what the table says of one release on one GPU."""
    machine = Machine("linux", (Gpu("GPU", capability),))
    choice = try_release([machine], release, Constraints(), catalog).choice
    if not choice:
        return "-" if errors_in(judge(machine, release.as_partial(), catalog)) else "by hand"
    driver = oldest_driver(machine, choice.stack, catalog)
    branch = str(driver.parts[0]) if driver else ""
    oldest = rehearsal_of(case_of(machine._replace(driver=driver), choice.stack.as_partial(), catalog), capability)
    jit = "JIT" if choice.verdict == "risky" else ""
    rehearsed = "rehearsed" if oldest and oldest.is_pass_of(release.version) else ""
    return " ".join(filter(None, [branch, jit, rehearsed]))


def companion_table(catalog: Catalog) -> tuple[list[str], list[list[str]]]:
    """Return the header and the rows of the table that shows how each companion ran on each release."""
    runs = read_companion_runs(PACKAGED_COMPANION_RUNS)
    packages = sorted({key.package for key in runs})
    rows = []
    for release in matching_releases(catalog, Constraints(source="pypi"), "linux-64"):
        if candidates_of(catalog, release):
            keys = [CompanionKey(package, release.version) for package in packages]
            cells = [companion_cell(key.package, runs.get(key), release) for key in keys]
            rows.append([release.version, show(release.python), *cells])
    return ["TensorFlow", "Python", *(package.replace("tensorflow-", "-") for package in packages)], rows


def companion_cell(package: str, run: CompanionRun | None, release: Release) -> str:
    """Return what the table says of one companion on one release."""
    if not run:
        return "not run"
    if run.status != "passed":
        return "fails" if run.status == "failed" else "-"
    version = run.versions[package]
    return version if run.python == show(release.python) else f"{version} (Python {run.python})"


def main() -> None:
    catalog = load_catalog()
    gpus = [f"{drivers.generation(capability).name} {show(capability)}" for capability in CAPABILITIES]
    rows = []
    for release in matching_releases(catalog, Constraints(source="pypi"), "linux-64"):
        cells = [cell(release, capability, catalog) for capability in CAPABILITIES]
        rows.append([release.build.version, show(release.build.cuda), *cells])
    gpu_table = ["TensorFlow", "CUDA", *gpus], rows
    print(render("compatibility.md", date=catalog.date, gpus=gpu_table, companions=companion_table(catalog)), end="")


if __name__ == "__main__":
    main()
