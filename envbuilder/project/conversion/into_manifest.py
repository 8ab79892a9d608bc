"""Import a dependency file, or a folder's, into an environment of the manifest."""

import datetime
import re
from pathlib import Path
from typing import NamedTuple

from envbuilder.frameworks.tensorflow.catalog import load_catalog
from envbuilder.frameworks.tensorflow.names import TITLE
from envbuilder.machine.source import MachineSource
from envbuilder.model.errors import PackageError
from envbuilder.model.kinds import Platform
from envbuilder.model.specifiers import overlap
from envbuilder.model.versions import show
from envbuilder.project.changes import ManifestChanges, default_targets
from envbuilder.project.conversion import dating, wheels
from envbuilder.project.conversion.confirming import confirm_installed
from envbuilder.project.conversion.dating import Evidence
from envbuilder.project.conversion.draft import Draft
from envbuilder.project.conversion.history import last_commit_day
from envbuilder.project.conversion.packages import sort_packages, without_stack
from envbuilder.project.conversion.report import FOLLOWING, ImportReport
from envbuilder.project.conversion.stack import draft_with_stack, python_as_written, releases_as_written
from envbuilder.project.edit import ManifestEditor
from envbuilder.project.importers import reasons
from envbuilder.project.importers.choosing import read_file_or_folder
from envbuilder.project.manifest import PYPROJECT_NAME, Manifest, check_channel
from envbuilder.registry.configuration import load_settings
from envbuilder.registry.listing import Listings, list_releases
from envbuilder.system.progress import Progress
from envbuilder.system.textio import name_of

_CONDA_FORGE = "conda-forge"
_NO_DEFAULTS = "nodefaults"  # a switch that stands among the channels
# By name, or by the end of an address.
_REPLACED_CHANNEL = r"(defaults|anaconda|main|nvidia)(/label/.+)?|.*\bpkgs/(main|free|r|msys2)/?"
_CONDA_FORGE_CHANNEL = rf"(.*/)?{_CONDA_FORGE}(/label/.+|/)?|{_NO_DEFAULTS}"


class ImportRequest(NamedTuple):
    """What to import, and what the command line says besides."""

    path: Path  # of a file or a folder
    platform: Platform
    overrides: ManifestChanges = ManifestChanges()  # the caller writes these
    offline: bool = False


def platform_of(source: MachineSource, manifest: Manifest) -> Platform:
    """Return the system that a file's selectors and markers are read for. No hardware is probed."""
    machines = source.described or manifest.targets or default_targets()
    return next(iter(machines.values())).platform


def import_into(
    manifest: Manifest, name: str, request: ImportRequest, progress: Progress
) -> tuple[Manifest, ImportReport]:
    """Return the manifest with the file's packages in the environment `name`, and the report. Nothing is written."""
    importer = _Importer(manifest, name, request, progress)
    importer.keep_stack()
    importer.take_packages()
    importer.find_date()
    return importer.result()


class _Importer:
    """The steps of one import, which work on one draft."""

    def __init__(self, manifest: Manifest, name: str, request: ImportRequest, progress: Progress) -> None:
        self._manifest, self._name, self._request, self._progress = manifest, name, request, progress
        self._path, self._imported, remarks = read_file_or_folder(request.path, manifest.root, request.platform)
        self._draft = draft_with_stack(self._imported, request.platform)
        self._draft.remarks += remarks
        self._published = wheels.published_releases(load_catalog(), request.platform)
        self._editor = ManifestEditor(manifest)
        self._editor.set(name)
        self._listings: Listings | None = None
        self._as_of = ""

        given = request.overrides.constraints.releases
        self._has_other_release = not overlap(given, self._draft.releases)
        before = manifest.environments.get(name)
        may_follow = before.follows == PYPROJECT_NAME if before else not manifest.text
        is_own_pyproject = self._path.resolve() == manifest.root / PYPROJECT_NAME
        # Another release needs other versions of the companions than the file pins.
        self._follows = may_follow and is_own_pyproject and not self._has_other_release

    def keep_stack(self) -> None:
        """Keep the file's release and Python, wherever the command line and PyPI allow."""
        draft, given = self._draft, self._request.overrides.constraints
        releases_in_file, pythons_in_file = draft.releases, draft.pythons
        if given.releases:
            draft.releases = given.releases
        else:
            wheels.widen_unpublished_patch(draft, self._published)
        if given.python or given.pythons:
            draft.pythons = given.pythons or f"=={show((given.python or ())[:2])}.*"
        else:
            wheels.let_python_give_way(draft, self._published)

        parts = [
            ("tensorflow", TITLE, releases_as_written(releases_in_file), releases_as_written(draft.releases)),
            ("python", "Python", python_as_written(pythons_in_file), python_as_written(draft.pythons)),
        ]
        overridden = {"tensorflow": given.releases, "python": given.python or given.pythons}
        for key, title, in_file, kept in parts:
            if overridden[key]:
                if in_file not in ("", kept):
                    draft.remarks.append(f"the file has {title} {in_file}, and the command line overrides that")
            elif kept != in_file:
                self._editor.set(self._name, **{key: kept})
            elif kept:
                draft.remarks.append(f"kept {title} {kept}")
                self._editor.set(self._name, **{key: None if self._follows else kept})

    def take_packages(self) -> None:
        draft, editor, name = self._draft, self._editor, self._name
        if self._follows:
            draft.pip = without_stack(self._imported.constrained_pip(), draft)
            draft.remarks.append(FOLLOWING)
            editor.set(name, follow=PYPROJECT_NAME)
            return
        sort_packages(self._imported, draft, self._has_other_release)
        if draft.installed:
            if listings := self._ask_index():
                confirm_installed(draft, listings, self._request.platform)
            else:
                draft.remarks.append("the index could not be asked, so `pip` may name packages that it lacks")
        for line in draft.installed.values():
            draft.changes.add(reasons.PREFERRED, line)
        if self._imported.locked:
            draft.remarks.append("the lock's versions are in `prefer`, and are taken where they fit")
        editor.add_packages(name, "conda", draft.conda)
        editor.add_packages(name, "pip", draft.pip)
        editor.prefer(name, draft.preferred)
        editor.set(name, channels=_channels(self._imported.channels, draft, where=name_of(self._path)))
        editor.set_variables(name, self._imported.variables)

    def find_date(self) -> None:
        """Set `as_of` for an old project. A day from the command line stays, as does one that the manifest can meet."""
        if self._request.overrides.as_of is not None:
            self._as_of = self._request.overrides.as_of
            return
        draft, today = self._draft, datetime.date.today().isoformat()
        before = self._manifest.environments.get(self._name)
        present = before.constraints.as_of if before else ""
        commit = Evidence(last_commit_day([self._path, *self._imported.included]), "the day of its last commit")
        is_dated_by_pins = draft.is_complete or (not commit.day and dating.has_pins_that_date_it(draft))
        is_old_by_commit = bool(commit.day) and not dating.is_young(commit.day, today)
        listings = self._ask_index() if is_dated_by_pins or is_old_by_commit or present else {}
        need = dating.youngest_need(draft, listings, self._published, load_catalog())
        if present and present >= need.day:
            self._as_of = present
            return

        lacks_dates = dating.dated_requirements(draft) and not dating.has_dates(listings)
        found = commit if lacks_dates and commit.day >= need.day else dating.project_day(draft, commit, need)
        self._editor.unset(self._name, "as_of")
        if not found.day or (lacks_dates and not commit.day):
            lack = "the index gave no dates of its pins" if is_dated_by_pins else "it has few pins"
            remark = f"no date could be found: the file has no commit, and {lack}. If it is old, give --as-of DATE"
            draft.remarks.append(remark)
        elif not dating.is_young(found.day, today):
            self._as_of = found.day
            self._editor.set(self._name, as_of=found.day)
            draft.remarks.append(f"packages are taken as of {found.day}, {found.event}; `--as-of none` lifts that")
        elif present:
            draft.remarks.append(f"lifted the date {present}, since the file needs {need.event}")

    def result(self) -> tuple[Manifest, ImportReport]:
        draft = self._draft
        releases, python = releases_as_written(draft.releases), python_as_written(draft.pythons)
        report = ImportReport(
            self._path, self._imported.format, releases, python, self._as_of, draft.remarks, draft.changes
        )
        return self._editor.result(), report

    def _ask_index(self) -> Listings:
        """Return the releases of the draft's packages; nothing if the index cannot be asked. It is asked once."""
        if self._listings is None:
            names = {*self._draft.installed, *(each.name for each in dating.dated_requirements(self._draft))}
            settings = load_settings(self._manifest.root, self._request.offline)
            try:
                self._listings = list_releases(names, settings)
            except PackageError as error:
                self._progress.note(str(error))
                self._listings = {}
        return self._listings


def _channels(channels: list[str], draft: Draft, where: str) -> list[str] | None:
    """Return conda-forge and the channels that it does not stand in for; None if it is the only one needed."""
    kept = []
    for channel in channels:
        if re.fullmatch(_CONDA_FORGE_CHANNEL, channel):
            continue
        # Of a dump, only common programs still come from conda.
        if re.fullmatch(_REPLACED_CHANNEL, channel) or (draft.is_complete and not draft.conda):
            draft.changes.add(reasons.CHANNEL, channel)
        else:
            kept.append(check_channel(channel, where))
    return [_CONDA_FORGE, *kept] if kept else None
