"""Scan the registries anew, and write the scans that ship with envbuilder."""

from __future__ import annotations

import json

from envbuilder.catalog.scans import Scans, write_scans
from envbuilder.cli.shared.progress import ConsoleProgress
from envbuilder.cuda.libraries import PACKAGED_LIBRARIES
from envbuilder.environment.mutex import using_cache
from envbuilder.frameworks.tensorflow.catalog import PACKAGED_BUILDS, PACKAGED_DATES
from envbuilder.frameworks.tensorflow.harvest import scan_registries
from envbuilder.frameworks.tensorflow.names import GPU_PACKAGE, PACKAGE
from envbuilder.model.versions import numbers
from envbuilder.registry.configuration import load_settings
from envbuilder.registry.listing import list_releases


def main() -> None:
    with ConsoleProgress() as progress, using_cache(progress):
        found = scan_registries(load_settings(), progress, Scans([], []))
    write_scans(PACKAGED_BUILDS, Scans(found.builds, []))
    write_scans(PACKAGED_LIBRARIES, Scans([], found.libraries))
    write_dates()


def write_dates() -> None:
    """Write the day of each release, by which `--as-of` chooses offline. Under two names, the later day counts."""
    dates: dict[str, str] = {}
    for offers in list_releases([PACKAGE, GPU_PACKAGE], load_settings()).values():
        for offer in offers:
            if offer.date and not offer.is_prerelease:
                dates[offer.version] = max(offer.date, dates.get(offer.version, ""))
    in_order = dict(sorted(dates.items(), key=lambda item: numbers(item[0])))
    PACKAGED_DATES.write_text(json.dumps(in_order, indent=0) + "\n")


if __name__ == "__main__":
    main()
