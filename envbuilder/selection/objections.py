"""What speaks against one release of one framework, whatever its CUDA."""

from collections.abc import Sequence

from envbuilder.catalog.model import Catalog
from envbuilder.cuda.compiler import missing_compiler
from envbuilder.machine.model import Machine
from envbuilder.model.findings import Finding, finding
from envbuilder.model.versions import show
from envbuilder.selection.candidates import OLDEST_PYTHON, Release, conflicts
from envbuilder.selection.companions import Limit, crossed_limits
from envbuilder.selection.constraints import Constraints
from envbuilder.selection.rules import judge_all


def objections_to(
    machines: Sequence[Machine], release: Release, wanted: Constraints, catalog: Catalog
) -> list[Finding]:
    """Return what the rules find, and where the release does not suit the project."""
    # `check` only doubts a Python that a conda channel was not seen to have; `plan` does not gamble on it.
    findings = [
        item._replace(severity="error") if item.code == "python-unsupported" else item
        for item in judge_all(machines, release.as_partial(), catalog)
    ]
    if release.python < OLDEST_PYTHON:
        message = f"envbuilder cannot install Python {show(release.python)}"
        findings.append(finding("python-unsupported", "error", message, f"use Python {show(OLDEST_PYTHON)} or later"))
    if not wanted.allows_python(release.python):
        built_for = ", ".join(release.build.pythons_of(release.version))
        message = f"{release.build} is built for Python {built_for}, and the project asks for {wanted.pythons}"
        findings.append(finding("python-unsupported", "error", message, "widen the range of Pythons"))
    for name, asked, needed in conflicts(catalog, release, wanted):
        message = f"{name}{asked} conflicts with {release.build}, which needs {name}{needed}"
        findings.append(finding("package-conflict", "error", message, f"loosen the requirement on {name}"))
    asked_for = [bound.name for bound in wanted.packages]
    findings += missing_compiler(asked_for, str(release.build), release.build.cuda)
    crossed = limits_crossed_by(release, wanted, catalog)
    return findings + [_never_works(limit, release) for limit in crossed if limit.is_binding and not limit.specifier]


def limits_crossed_by(release: Release, wanted: Constraints, catalog: Catalog) -> list[Limit]:
    """Return the limits of a release that leave none of the versions that the user asks for."""
    return crossed_limits(wanted.packages, release.as_partial(), release.build.platform, catalog)


def _never_works(limit: Limit, release: Release) -> Finding:
    message = f"{limit.name} does not work with {release.build}: {limit.reason}"
    return finding("package-conflict", "error", message, f"leave {limit.name} out")
