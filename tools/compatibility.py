"""Print docs/compatibility.md from the catalogue and the rules."""

from __future__ import annotations

from envbuilder.catalog.model import Catalog
from envbuilder.frameworks.tensorflow.catalog import load_catalog
from envbuilder.machine import drivers
from envbuilder.machine.model import Gpu, Machine
from envbuilder.model.findings import errors_in
from envbuilder.model.versions import Numbers, show
from envbuilder.selection.advice import oldest_driver
from envbuilder.selection.candidates import Release, matching_releases
from envbuilder.selection.choose import try_release
from envbuilder.selection.constraints import Constraints
from envbuilder.selection.rules import judge
from envbuilder.system.templates import render

CAPABILITIES = ((3, 0), (3, 7), (5, 0), (6, 1), (7, 0), (7, 5), (8, 6), (8, 9), (9, 0), (10, 0), (12, 0))


def cell(release: Release, capability: Numbers, catalog: Catalog) -> str:
    """Return what the table says of one release on one GPU."""
    machine = Machine("linux", (Gpu("GPU", capability),))
    choice = try_release([machine], release, Constraints(), catalog).choice
    if not choice:
        return "-" if errors_in(judge(machine, release.as_partial(), catalog)) else "by hand"
    driver = oldest_driver(machine, choice.stack, catalog)
    branch = str(driver.parts[0]) if driver else ""
    return f"{branch} JIT" if choice.verdict == "risky" else branch


def main() -> None:
    catalog = load_catalog()
    gpus = [f"{drivers.generation(capability).name} {show(capability)}" for capability in CAPABILITIES]
    rows = []
    for release in matching_releases(catalog, Constraints(source="pypi"), "linux-64"):
        cells = [cell(release, capability, catalog) for capability in CAPABILITIES]
        rows.append([release.build.version, show(release.build.cuda), *cells])
    print(render("compatibility.md", date=catalog.date, header=["TensorFlow", "CUDA", *gpus], rows=rows), end="")


if __name__ == "__main__":
    main()
