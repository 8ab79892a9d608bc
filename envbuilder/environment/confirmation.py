"""Check the facts that a patch inherited from its minor release against the files that were installed."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import cast

from envbuilder.catalog.model import Build, Catalog
from envbuilder.catalog.scans import BuildRow
from envbuilder.environment.generation import Generation
from envbuilder.environment.layout import OWN_FOLDER, read_versioned, site_packages_of, write_versioned
from envbuilder.frameworks import installed
from envbuilder.frameworks.catalog import load_catalog
from envbuilder.frameworks.patches import inherited_from, update_command
from envbuilder.frameworks.tensorflow import installed as installed_tensorflow
from envbuilder.frameworks.tensorflow.catalog import tensorflow_build
from envbuilder.frameworks.tensorflow.names import FRAMEWORK, PACKAGE
from envbuilder.machine.model import Machine
from envbuilder.model.errors import InputError
from envbuilder.model.findings import Finding, errors_as_warnings, errors_in, finding, worst_first
from envbuilder.model.stack import PartialStack
from envbuilder.model.versions import show
from envbuilder.selection.rules import judge, judge_all
from envbuilder.system.progress import Progress

_SCAN_NAME = "scan.json"


def confirm_patch(
    generation: Generation, doubts: list[Finding], machines: Sequence[Machine], progress: Progress
) -> list[Finding]:
    """Return what the rules found about a build, put right by its files if its release is later than the catalogue.

    `machines` are those that it is being installed for. Without one that it suits, its lock's targets count.
    """
    catalog, stack = load_catalog(), generation.stack
    own = stack.only(FRAMEWORK)  # the other frameworks' patches stay unconfirmed
    inherited = inherited_from(catalog, own, generation.record.platform) if own.tensorflow else None
    if not inherited:
        return doubts
    row = _scan_of(generation, progress)
    if not row:
        message = f"the installed files of {own.title} could not be read, so its inherited facts are unconfirmed"
        return [
            *doubts,
            finding("patch-unconfirmed", "note", message, f"{update_command(stack.tensorflow, FRAMEWORK)} scans it"),
        ]

    scanned = tensorflow_build(row)._replace(source="pypi", platform=inherited.platform, is_installed=True)
    differences = _differences(inherited, scanned)
    if not differences:
        message = f"the installed {own.title} has the GPU code, CUDA and cuDNN of {inherited.version}, as was assumed"
        return without_settled_note([*doubts, finding("patch-confirmed", "note", message, "none needed")])

    message = f"the installed {own.title} differs from {inherited.version}, whose facts it was chosen by"
    progress.note(message)  # a failed verification reports only its own causes
    scanning = update_command(stack.tensorflow, FRAMEWORK)
    fix = f"to choose by its own, run {scanning} and `envbuilder lock --upgrade {PACKAGE}`"
    suited = [machine for machine in machines if not errors_in(judge(machine, stack, catalog))]
    judged = _judged_again(doubts, suited or list(generation.lock.targets.values()), stack, scanned, catalog)
    return worst_first([finding("patch-differs", "warning", message, fix, *differences), *judged])


def without_settled_note(findings: list[Finding]) -> list[Finding]:
    """Leave out the note that a patch inherits its facts, if another finding says what its own files showed."""
    is_settled = any(item.code in ("patch-confirmed", "patch-differs") for item in findings)
    return [item for item in findings if not (is_settled and item.code == "patch-inherits")]


def _scan_of(generation: Generation, progress: Progress) -> BuildRow | None:
    """Return the scan of a build's framework, which is kept with the build; None if it has no readable binaries."""
    path = generation.prefix / OWN_FOLDER / _SCAN_NAME
    if (kept := read_versioned(path)) and "build" in kept:
        return cast("BuildRow | None", kept["build"])
    row = None
    progress.note(f"scanning {generation.stack.only(FRAMEWORK).title}, which is later than the catalogue")
    if site := installed.site_with("tensorflow", site_packages_of(generation.prefix)):
        with contextlib.suppress(InputError):
            row = installed_tensorflow.installed_row(site, generation.stack)
    with contextlib.suppress(OSError):  # a read-only prefix
        write_versioned(path, {"build": row})
    return row


def _differences(inherited: Build, scanned: Build) -> list[str]:
    """Return a line for each fact that the rules go by, and that two builds do not share."""
    facts = {
        "GPU code": (inherited.code, scanned.code),
        "elementwise code": (inherited.embedded, scanned.embedded),
        "CUDA": (show(inherited.cuda), show(scanned.cuda)),
        "cuDNN": (show(inherited.cudnn[:2]), show(scanned.cudnn[:2])),
    }
    return [f"{name}: {new or 'none'}, in place of {old or 'none'}" for name, (old, new) in facts.items() if old != new]


def _judged_again(
    doubts: list[Finding], machines: Sequence[Machine], stack: PartialStack, scanned: Build, catalog: Catalog
) -> list[Finding]:
    """Return the doubts, with those that rest on the inherited facts replaced by what the scanned ones give.

    An error becomes a warning, since the build is there and verification has the last word.
    """
    outdated = {item.code for item in judge_all(machines, stack, catalog)}
    current = judge_all(machines, stack, catalog.with_build(scanned))
    return [*errors_as_warnings(current), *(item for item in doubts if item.code not in outdated)]
