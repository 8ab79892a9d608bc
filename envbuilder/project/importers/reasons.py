"""Why a line of a dependency file does not reach the manifest as it stands."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from envbuilder.model.redact import redact


class Reason(NamedTuple):
    """A stable code for scripts, and the words that come before the lines in a note."""

    code: str
    message: str


@dataclass
class Changes:
    """The lines that were changed or left out, in the order in which they came up."""

    _lines: dict[tuple[Reason, str], None] = field(default_factory=dict)

    def add(self, reason: Reason, line: str) -> None:
        """Record a line, without any credential that it holds."""
        self._lines[reason, redact(line)] = None

    def withdraw(self, reason: Reason, line: str) -> None:
        """Take back what was recorded of a line."""
        self._lines.pop((reason, redact(line)), None)

    def follow_groups(self, names: Collection[str]) -> None:
        """Report these dependency groups as followed, and no longer as left out in whole or in part."""
        withdrawn = {(reason, name) for reason in (OPTIONAL, PART_OF_GROUP) for name in names}
        if any((PART_OF_GROUP, name) in self._lines for name in names):
            withdrawn |= {(REST_OF_GROUP, line) for _, line in self._lines}
        self._lines = dict.fromkeys(key for key in self._lines if key not in withdrawn)
        for name in names:
            self.add(GROUP_FOLLOWED, name)

    def by_reason(self) -> dict[Reason, list[str]]:
        grouped: dict[Reason, list[str]] = {}
        for reason, line in self._lines:
            grouped.setdefault(reason, []).append(line)
        return grouped


# Found while reading
OPTION = Reason("option", "left out pip's options; indexes belong in pip.conf or uv.toml")
OTHER_INDEX = Reason("other-index", "these come from another index, which belongs in pip.conf or uv.toml")
OWN_INDEX = Reason("own-index", "left out PyTorch's and JAX's indexes; envbuilder chooses the build for the GPU")
OTHER_SYSTEM = Reason("other-system", "left out what is for another system, Python or maker of GPUs")
OPTIONAL = Reason("optional", "left out the optional groups or environments; `envbuilder add` takes their packages")
EXTRA = Reason("extra", "took the optional group that holds the framework")
PART_OF_GROUP = Reason("part-of-group", "took only the framework and its companions from the developers' group")
GROUP_FOLLOWED = Reason("group-followed", "the dependency groups are followed too")
REST_OF_GROUP = Reason("rest-of-group", "left out the rest of that group")
WIDENED = Reason("alternatives", "made one range of the alternatives in")
UV_SETTING = Reason("uv-setting", "left out these settings of [tool.uv]")
OVERRIDE = Reason(
    "override", "took uv's overrides for the project's own lines; what other packages require still holds"
)
OVERRIDE_LEFT_OUT = Reason("override-left-out", "left out uv's overrides; what other packages require still holds")
NOT_PIP = Reason("not-pip", "left out what the image installs without pip")
IMAGE_REPLACED = Reason("image-replaced", "pip replaces the image's framework")
IN_IMAGE = Reason("path-in-image", "left out paths inside the image")
FROM_PACKAGE = Reason("from-local-package", "took from a local package's own file")
PACKAGE_UNREAD = Reason("local-package-unread", "could not read which framework and Python a local package needs in")
LOCAL = Reason("local-package", "left out local packages; `envbuilder add -e FOLDER` takes one")

# Found while sorting the lines
CUDA = Reason("cuda", "left out CUDA, which envbuilder chooses for the GPU")
CONTRADICTED = Reason("contradicted", "left out the lines that name another release")
PRERELEASE = Reason("pre-release", "took the release in place of a pre-release")
OTHER_BUILD = Reason("other-build", "took the GPU build from PyPI in place of")
VARIANT = Reason("variant", "envbuilder chooses the build for the GPU, in place of")
ON_CPU = Reason("on-cpu", "kept on the CPU, beside the framework that has the GPU")
OTHER_FRAMEWORK = Reason("other-framework", "left out a framework that the environment does not have")
OLD_RELEASE = Reason("old-release", "freed from versions that went with the file's own release")
FOLLOWS_RELEASE = Reason("follows-release", "the framework decides these versions, so a pin only goes to `prefer`")
FROM_PYPI = Reason("from-pypi", "taken from PyPI, like the framework")
PLATFORM_MARKER = Reason("platform-marker", "marked as being for Windows or macOS alone")
INSTALLER = Reason("installer", "left out the installers' own packages")
BACKPORT = Reason("backport", "left out backports of Python's own modules")
BUILD_STRING = Reason("build-string", "left out the build or channel of")
BUILD_FOLDER = Reason("build-folder", "taken from PyPI, in place of a folder on another machine")
CONSTRAINT = Reason("constraint", "left out constraints on packages that are not asked for (pins go to `prefer`)")
CONSTRAINT_NOT_FOLLOWED = Reason("constraint-not-followed", "left out constraints on packages that are not asked for")
DATE_NOT_FOLLOWED = Reason(
    "date-not-followed", "left out uv's `exclude-newer`; the manifest's `as_of` takes such a day"
)
ANACONDA_PIN = Reason("anaconda-pin", "conda-forge may lack Anaconda's versions, so these go to `pip` and `prefer`")
ANACONDA_NUMPY = Reason("anaconda-numpy", "conda-forge may lack Anaconda's version, so only the minor is kept of")
CHANNEL = Reason("channel", "conda-forge replaces the channels")

# Found in a dump
PREFERRED = Reason("preferred", "the versions of the installed packages go to `prefer`, and are taken where they fit")
RENAMED = Reason("renamed", "took these under their names on PyPI")
SYSTEM_LIBRARY = Reason("system-library", "left out libraries and metapackages; wheels bring their own")
IN_CONDA = Reason("kept-in-conda", "kept in conda without their versions, since no wheel stands in for them")
WITH_TORCH = Reason("torch", "left out what PyTorch brings in its own version")

# Found by asking the index
NEAREST_VERSION = Reason("nearest-version", "the index has no wheel of these versions, so the nearest are preferred")
NOT_ON_INDEX = Reason("not-on-index", "left out what the index lacks for this system, or has in no similar version")
VERSION_MISSING = Reason(
    "version-missing", "kept without their versions, which have no wheel for this system and Python"
)
