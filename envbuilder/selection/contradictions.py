"""Find where a project's own words about a framework disagree, whatever the machine."""

from collections.abc import Iterator

from envbuilder.model.findings import Finding, finding
from envbuilder.model.kinds import FLAGS, TITLES, Platform
from envbuilder.model.specifiers import overlap
from envbuilder.selection.constraints import Constraints
from envbuilder.selection.framework_lines import wish_in


def contradictions_in(wanted: Constraints, platform: Platform) -> Iterator[Finding]:
    for framework in wanted.frameworks_on(platform):
        title = TITLES[framework]
        if framework in wanted.supplied:
            message = f"{title} is the only framework, and the packages take a part of it from conda or an address"
            fix = "name that package without `conda:` or an address, so that envbuilder can choose its build"
            yield finding("frameworks-conflict", "error", message, fix)
        own, of_packages = wanted.wishes[framework].releases, wish_in(wanted.framework_lines, framework, platform)
        if own and of_packages.releases and not overlap(own, of_packages.releases):
            message = f"the project asks for {title}{own}, and its packages for {framework}{of_packages.releases}"
            yield finding("frameworks-conflict", "error", message, f"change {FLAGS[framework]}, or that package")
