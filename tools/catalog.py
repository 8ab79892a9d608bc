"""Scan the registries anew, and write the scans that ship with envbuilder."""

from __future__ import annotations

from envbuilder.catalog.scans import Scans, write_scans
from envbuilder.cli.shared.progress import ConsoleProgress
from envbuilder.cuda.libraries import PACKAGED_LIBRARIES
from envbuilder.environment.mutex import using_cache
from envbuilder.frameworks.tensorflow.catalog import PACKAGED_BUILDS
from envbuilder.frameworks.tensorflow.harvest import scan_registries
from envbuilder.registry.configuration import load_settings


def main() -> None:
    with ConsoleProgress() as progress, using_cache(progress):
        found = scan_registries(load_settings(), progress, Scans([], []))
    write_scans(PACKAGED_BUILDS, Scans(found.builds, []))
    write_scans(PACKAGED_LIBRARIES, Scans([], found.libraries))


if __name__ == "__main__":
    main()
