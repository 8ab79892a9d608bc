"""Print docs/compatibility.md from the catalogue and the rules."""

from __future__ import annotations

from collections.abc import Hashable

from envbuilder.catalog.model import Catalog
from envbuilder.catalog.runs import CompanionKey, CompanionRun, read_companion_runs
from envbuilder.frameworks.catalog import load_catalog
from envbuilder.frameworks.known_faults import rehearsal_of
from envbuilder.frameworks.tensorflow.companions import PACKAGED_COMPANION_RUNS
from envbuilder.frameworks.torch.names import DOMAIN_LIBRARIES
from envbuilder.machine import drivers
from envbuilder.machine.model import Gpu, Machine
from envbuilder.model.findings import errors_in, without_notes
from envbuilder.model.kinds import ANY_VARIANT, TITLES
from envbuilder.model.versions import Numbers, show
from envbuilder.selection.advice import oldest_driver
from envbuilder.selection.candidates import Release, candidates_of, matching_releases
from envbuilder.selection.choose import Choice, try_release
from envbuilder.selection.constraints import Constraints
from envbuilder.selection.rules import cases_of, judge
from envbuilder.system.templates import render
from tools.minors import last_patches

CAPABILITIES = [(3, 0), (3, 7), (5, 2), (6, 1), (7, 0), (7, 5), (8, 6), (8, 9), (9, 0), (10, 0), (10, 3), (12, 0)]


Table = tuple[list[str], list[list[str]]]  # the header and the rows


def cell(release: Release, capability: Numbers, catalog: Catalog) -> str:
    """Return what the table says of one release on one GPU."""
    machine = Machine("linux", (Gpu("GPU", capability),))
    wanted = Constraints(frameworks=(release.build.framework,))
    choice = try_release([machine], release, wanted, catalog).choice
    if not choice:
        is_broken = release.build.recipe == "own" or errors_in(judge(machine, release.as_partial(), catalog))
        return "-" if is_broken else "by hand"
    driver = oldest_driver(machine, choice.stack, catalog)
    branch = str(driver.parts[0]) if driver else ""
    (case,) = cases_of(machine._replace(driver=driver), choice.stack.as_partial(), catalog)
    oldest = rehearsal_of(case, capability)
    rehearsed = "rehearsed" if oldest and oldest.is_pass_of(release.version) else ""
    return " ".join(filter(None, [branch, doubt_about(choice), held_cudnn(release, choice, catalog), rehearsed]))


def doubt_about(choice: Choice) -> str:
    if choice.verdict != "risky":
        return ""
    is_on_jit = any("jit" in item.code for item in without_notes(choice.findings))
    return "JIT" if is_on_jit else "risky"


def held_cudnn(release: Release, choice: Choice, catalog: Catalog) -> str:
    """Name the cuDNN of a plugin's stack, if it is not the newest that the plugin allows."""
    if not release.build.is_plugin or choice.stack.cudnn == candidates_of(catalog, release)[0].stack.cudnn:
        return ""
    return f"(cuDNN {show(choice.stack.cudnn[:2])})"


def gpu_table(releases: list[Release], catalog: Catalog) -> Table:
    """Return the table that shows on which GPUs each of one framework's releases runs."""
    gpus = [f"{drivers.generation(capability).name} {show(capability)}" for capability in CAPABILITIES]
    rows = [
        [release.version, show(release.build.cuda), *(cell(release, each, catalog) for each in CAPABILITIES)]
        for release in releases
    ]
    return [releases[0].build.title, "CUDA", *gpus], rows


def newest_of_each_variant(catalog: Catalog) -> list[Release]:
    """Return the last release of each variant on PyTorch's index, and the last before its code or its cuDNN changed."""
    found: dict[Hashable, Release] = {}
    for release in last_patches(catalog, "torch", ANY_VARIANT):
        build = release.build
        found.setdefault((build.variant, build.code, build.cudnn[0]), release)
    return list(found.values())


def domain_library_table(catalog: Catalog) -> Table:
    """Return the table that shows which torchvision and torchaudio ran with each minor of torch."""
    runs = {stack.version: run for stack, run in catalog.of("torch").runs.items() if run.status == "passed"}
    rows = []
    for release in last_patches(catalog, "torch"):
        run = runs.get(release.version)
        cells = [(run.beside or {}).get(package, "-") if run else "not run" for package in DOMAIN_LIBRARIES]
        rows.append([release.version, show(release.python), *cells])
    return [TITLES["torch"], "Python", *DOMAIN_LIBRARIES], rows


def companion_table(catalog: Catalog) -> Table:
    """Return the table that shows how each companion ran on each release."""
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
    tables = {
        "tensorflow": gpu_table(matching_releases(catalog, Constraints(source="pypi"), "linux-64"), catalog),
        "torch": gpu_table(last_patches(catalog, "torch"), catalog),
        "variants": gpu_table(newest_of_each_variant(catalog), catalog),
        "jax": gpu_table(last_patches(catalog, "jax"), catalog),
        "companions": companion_table(catalog),
        "domain_libraries": domain_library_table(catalog),
    }
    print(render("compatibility.md", date=catalog.date, **tables), end="")


if __name__ == "__main__":
    main()
