"""Say why an installed package does not import, and what cures that in an environment of ours."""

import functools
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from envbuilder.catalog.model import Catalog, Pairing
from envbuilder.cuda.names import DRIVER_FILES, library_of_file
from envbuilder.diagnosis.rebuild import framework_flags
from envbuilder.diagnosis.signatures import phrase_spans, sightings_in
from envbuilder.model.codes import Cause
from envbuilder.model.documents import Json
from envbuilder.model.kinds import FLAGS, FRAMEWORKS, TITLES, Framework
from envbuilder.model.specifiers import bound_of, normalise, satisfies
from envbuilder.model.stack import PartialStack
from envbuilder.model.versions import show
from envbuilder.system.pasted import Pasted
from envbuilder.system.textio import package_toml

_GENERAL_FILE = Path(__file__).parent / "data" / "imports.toml"
_FRAMEWORKS_FOLDER = Path(__file__).parent.parent / "frameworks"
_MISSING_LIBRARY = r"(?P<file>(?P<stem>[\w.+-]+?)\.so[.\d]*): cannot open shared object"
_TRACED_MODULE = r"site-packages[/\\](\w+)"


class FailedImport(NamedTuple):
    """A package that does not import, and the environment that it is in."""

    package: str
    text: str  # all that it printed, and how it ended
    missing_module: str  # the dotted name, if that was the error
    environment: str
    stack: PartialStack
    versions: Mapping[str, str]  # of all that is installed, by normalised name
    catalog: Catalog

    @property
    def add_command(self) -> str:
        return f"envbuilder add --env {self.environment}"

    @property
    def create_command(self) -> str:
        return f"envbuilder create {self.environment}"


class Explanation(NamedTuple):
    cause: Cause
    message: str
    fix: str


def explain_import(failed: FailedImport) -> Explanation:
    """Return the most specific explanation that fits."""
    for explain in _MOST_SPECIFIC_FIRST:
        if explanation := explain(failed):
            return explanation
    return Explanation("verification", "the cause is none that envbuilder knows", _other_versions(failed))


def needs_the_driver(text: str) -> bool:
    """Return whether an import failed for want of the NVIDIA driver's library."""
    library = re.search(_MISSING_LIBRARY, text)
    return library is not None and library["file"] in DRIVER_FILES.values()


@functools.cache
def _general() -> Json:
    return package_toml(_GENERAL_FILE)


@functools.cache
def known_failures(*frameworks: Framework) -> list[Json]:
    """Return the rows that tell a failure by its words, those of these frameworks first."""
    files = [_FRAMEWORKS_FOLDER / framework / "data" / _GENERAL_FILE.name for framework in frameworks]
    return [*(row for file in files for row in package_toml(file)["failure"]), *_general()["failure"]]


def _from_pairings(failed: FailedImport) -> Explanation | None:
    """Find a companion that is not at its version: the package itself, or one that the traceback goes through."""
    traced = [normalise(module) for module in re.findall(_TRACED_MODULE, failed.text)]
    for package in dict.fromkeys([normalise(failed.package), *traced]):
        for framework in failed.stack.versions if package in failed.versions else ():
            for pairing in failed.catalog.of(framework).pairings:
                is_relevant = pairing.package == package and pairing.is_about(failed.stack.only(framework))
                if is_relevant and (explanation := _broken_pairing(pairing, framework, failed)):
                    return explanation
    return None


def _broken_pairing(pairing: Pairing, framework: Framework, failed: FailedImport) -> Explanation | None:
    version = failed.versions[pairing.package]
    is_about_cuda = bool(pairing.cuda or pairing.cudnn)
    cause: Cause = "cuda-version-mismatch" if is_about_cuda else "python-dependency"
    beside = f"CUDA {show(failed.stack.cuda)}" if is_about_cuda else failed.stack.only(framework).title
    message = f"{pairing.package} {version} does not go with {beside} ({pairing.reason})"
    if pairing.versions is None:
        fix = f"replace it in the manifest, or choose another {TITLES[framework]} with {FLAGS[framework]}"
        return Explanation(cause, message, fix)
    if pairing.versions and not satisfies(version, pairing.versions):
        return Explanation(cause, message, f'{failed.add_command} "{pairing.package}{pairing.versions}"')
    for requirement in pairing.needs:
        name, specifier, _ = bound_of(requirement)
        if name not in failed.versions or not satisfies(failed.versions[name], specifier):
            message = f"{pairing.package} needs {requirement} ({pairing.reason})"
            return Explanation(cause, message, f'{failed.add_command} "{requirement}"')
    return None


def _from_known_words(failed: FailedImport) -> Explanation | None:
    flat = Pasted(failed.text).flat
    for row in known_failures(*failed.stack.versions):
        if phrase_spans(row["phrases"], flat):
            fix = row["fix"].format(add=failed.add_command, create=failed.create_command)
            return Explanation(row["cause"], row["message"], fix)
    return None


def _from_missing_module(failed: FailedImport) -> Explanation | None:
    """Name the package to add. A module that is missing from within a package is a matter of versions instead."""
    module = failed.missing_module
    if not module or "." in module:
        return None
    message = f"it needs the module {module}, and no installed package has that"
    if module in FRAMEWORKS:
        frameworks = [each for each in FRAMEWORKS if each == module or each in failed.stack.versions]
        return Explanation("python-dependency", message, failed.create_command + framework_flags(frameworks))
    if requirement := _general()["modules"].get(module):
        return Explanation("python-dependency", message, f'{failed.add_command} "{requirement}"')
    fix = f"add the package that has it; if that is of the same name: {failed.add_command} {normalise(module)}"
    return Explanation("python-dependency", message, fix)


def _from_missing_library(failed: FailedImport) -> Explanation | None:
    last_line = failed.text.strip().rpartition("\n")[2]  # earlier ones tell of libraries that it can do without
    library = re.search(_MISSING_LIBRARY, last_line)
    if not library:
        return None
    file = library["file"]
    if library_of_file(file):
        cuda = f"CUDA {show(failed.stack.cuda)}"
        message = f"it opens {file}, which is not among this environment's libraries of {cuda}"
        return Explanation("cuda-version-mismatch", message, f"use a build of it for {cuda}")
    if package := _general()["libraries"].get(library["stem"]):
        install = f"apt-get install {package}, or your system's package for it"
    else:
        install = "install the system's package that has it"
    fix = f"{install}; then `envbuilder verify {failed.environment}`"
    return Explanation("system-library", f"it needs {file}, which this machine lacks", fix)


def _from_signatures(failed: FailedImport) -> Explanation | None:
    """Use what `doctor` knows. Its cures for Python packages are in pip's terms, and would make the build drift."""
    signatures = [sighting.signature for sighting in sightings_in(Pasted(failed.text))]
    fatal = [signature for signature in signatures if signature.cause in ("python-dependency", "system-library")]
    if not fatal:
        return None
    signature = max(fatal, key=lambda each: each.weight).worded_for([failed.stack.lead])
    if signature.cause == "system-library":
        return Explanation(signature.cause, signature.message, signature.fix)
    message = f"it does not suit the version of {signature.about or 'a package that it uses'} that is installed"
    return Explanation(signature.cause, message, _other_versions(failed))


def _other_versions(failed: FailedImport) -> str:
    lead = failed.stack.only(failed.stack.lead)
    day = failed.catalog.of(lead.lead).date_of(lead.version)
    return (
        f"try another release of it, or the packages of a day on which it worked: "
        f"{failed.create_command} --as-of DATE ({lead.title} is of {day})"
    )


_MOST_SPECIFIC_FIRST: tuple[Callable[[FailedImport], Explanation | None], ...] = (
    _from_pairings,
    _from_known_words,
    _from_missing_module,
    _from_missing_library,
    _from_signatures,
)
