"""What `remove` and `clean` share. Neither needs free space, and neither deletes a build that is in use."""

from pathlib import Path
from typing import NamedTuple

from envbuilder.environment import kernel, project_links, usage
from envbuilder.environment.store import Environment
from envbuilder.model.findings import Finding, finding


class BuildsByUse(NamedTuple):
    idle: list[Path]
    findings: list[Finding]  # one for each build that a program runs in


def split_by_use(builds: list[Path]) -> BuildsByUse:
    """Tell the builds that can go from those that a running program uses."""
    used = [build for build in builds if usage.is_in_use(build)]
    fix = "`envbuilder clean` frees it once that program, or shell, has ended"
    findings = [finding("build-in-use", "warning", f"{build} was kept: a program runs in it", fix) for build in used]
    return BuildsByUse([build for build in builds if build not in used], findings)


def delete_environment(environment: Environment, builds: list[Path]) -> None:
    """Delete an environment with these builds of it, its links in the project and its Jupyter kernel."""
    project_links.remove(environment)
    environment.remove(builds)
    kernel.unregister(environment)
