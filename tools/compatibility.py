"""Print docs/compatibility.md from the catalogue and the rules."""

from __future__ import annotations

from envbuilder.catalog.loader import load
from envbuilder.catalog.model import Build, Catalog
from envbuilder.machine import drivers
from envbuilder.machine.model import Gpu, Machine
from envbuilder.model.findings import errors_in, verdict
from envbuilder.model.versions import Numbers, show
from envbuilder.selection.advice import oldest_driver
from envbuilder.selection.candidates import Constraints, releases
from envbuilder.selection.choose import attempt
from envbuilder.selection.rules import judge
from envbuilder.selection.stack import Stack
from envbuilder.system.templates import render

CAPABILITIES = ((3, 0), (3, 7), (5, 0), (6, 1), (7, 0), (7, 5), (8, 6), (8, 9), (9, 0), (10, 0), (12, 0))


def cell(build: Build, partial: Stack, capability: Numbers, catalog: Catalog) -> str:
    machine = Machine("linux", (Gpu("GPU", capability),))
    tried = attempt([machine], build, partial, Constraints(), catalog)
    if not tried.candidate:
        return "-" if errors_in(judge(machine, partial, catalog)) else "by hand"
    driver = oldest_driver(machine, tried.stack, catalog)
    return f"{driver.parts[0] if driver else ''}" + (" JIT" if verdict(tried.findings) == "risky" else "")


def main() -> None:
    catalog = load()
    header = [f"{drivers.generation(capability).name} {show(capability)}" for capability in CAPABILITIES]
    rows = [
        [build.version, show(build.cuda), *(cell(build, partial, capability, catalog) for capability in CAPABILITIES)]
        for build, partial in releases(catalog, Constraints(source="pypi"), "linux-64")
    ]
    print(render("compatibility.md", date=catalog.date, header=["TensorFlow", "CUDA", *header], rows=rows), end="")


if __name__ == "__main__":
    main()
