"""What a text reveals: the stack, and how far the program got."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from envbuilder.cuda import logs as cuda_logs
from envbuilder.cuda.packages import CONDA_CUDNN, CONDA_MARKER, CONDA_TOOLKIT, WHEEL_CUDNN, WHEEL_RUNTIME
from envbuilder.diagnosis.signatures import phrase_spans, sightings_in, signatures
from envbuilder.frameworks import mentions
from envbuilder.frameworks.identify import identify
from envbuilder.frameworks.tensorflow import logs as tensorflow_logs
from envbuilder.model.channels import channel_among
from envbuilder.model.kinds import DEFAULT_FRAMEWORK, FRAMEWORKS, Framework
from envbuilder.model.stack import BuildSource, ListedPackage, PartialStack
from envbuilder.model.versions import numbers, parse_cudnn
from envbuilder.system.pasted import Pasted, squash

_CUDA_WHEELS = f"{WHEEL_CUDNN}|{WHEEL_RUNTIME}".replace("-", "[-_]")
_OF_FRAMEWORKS = f"{tensorflow_logs.LISTED_PACKAGES}|{mentions.LISTED_PACKAGES}"
_PACKAGE_NAME = f"{_OF_FRAMEWORKS}|python|{CONDA_TOOLKIT}|{CONDA_MARKER}|{CONDA_CUDNN}|{_CUDA_WHEELS}"
# A line of `pip list`, `pip freeze`, `conda list`, an environment file or PyTorch's `collect_env`.
_PACKAGE_ROW = (
    rf"(?im)^[ \t-]{{0,8}}(?:\[(?:pip3?|conda)\] )?(?P<name>{_PACKAGE_NAME})(?:\[[\w-]+\])?"
    r"(?P<separator>[ \t]{2,80}|==?|[ \t])(?P<version>\d[\w.+]*)"
    r"(?:(?:[ \t]{2,80}|=)(?P<build>\w[\w.]*)(?:[ \t]+(?P<channel>[\w./:-]+))?)?[ \t]*$"
)
# pip's last line. A terminal may have wrapped it after any hyphen.
_PIP_REPORT = r"Successfully\s+installed((?:\s+[\w.-]+-(?:\n)?\d[\w.+]*){1,300})"
_FEWEST_IN_A_LIST = 4

_PYTHON = rf"\bpython{cuda_logs.BEFORE_VERSION}([23]\.\d{{1,2}})(?!\d)"
_MISLEADING_VERSIONS = "(?i)" + "|".join((*cuda_logs.MISLEADING_VERSIONS, *tensorflow_logs.MISLEADING_VERSIONS))
# An issue form's "installed from (source or binary): conda", or the same in a sentence.
_BUILD_SOURCE = (
    r"(?i)(?:installed from|source|installed with)[^:\n]{0,30}: *(?:source|conda|anaconda)\b"
    r"|(?:built|compiled) from source\b|conda's"
)

_EXCEPTION_START = r"[\w.]{0,80}(?:Error|Exception)(?::| \(|$)"
_ERROR_LINE = rf"(?m)^\W{{0,4}}(?:{_EXCEPTION_START}|(?i:error|fatal):|{tensorflow_logs.ERROR_LINE_START})"
# For squashed text.
_ANY_FAILURE = (
    r"traceback\(mostrecentcalllast\)|segmentationfault|coredumped|checkfailed:|fatalpythonerror|kerneldied|waskilledby"
)
_MOST_ERROR_LINES = 200
_NOISE_REACH = 200  # characters after an error line's start in which known noise excuses it
_LONGEST_QUOTE = 300


class Told(NamedTuple):
    """What the user says of a text's stack. It wins over the text."""

    versions: Mapping[Framework, str] = {}
    frameworks: tuple[Framework, ...] = ()  # the only ones that the text is about, besides those in `versions`

    def applied_to(self, stack: PartialStack) -> PartialStack:
        """Return a stack with these versions, and without the frameworks that the text is not about."""
        kept = {each: version for each, version in stack.versions.items() if each in (self.frameworks or FRAMEWORKS)}
        told = stack.with_versions(kept | dict(self.versions))
        if told.lead == stack.lead or not stack.version:
            return told
        return told._replace(source=None, package="", channel=None, conda_build="")  # those were another's

    def subjects(self, stack: PartialStack, text: str) -> tuple[Framework, ...]:
        """Return the frameworks that a text with this stack is about, whether or not their versions are known."""
        known = {*self.frameworks, *stack.versions} or mentions.frameworks_in_text(text)
        return tuple(each for each in FRAMEWORKS if each in known) or (DEFAULT_FRAMEWORK,)


class LogFacts:
    """The known messages in a text, and how far they and the rest show that the program got."""

    def __init__(self, text: str) -> None:
        self.pasted = Pasted(text)
        self.sightings = sightings_in(self.pasted)
        self.problems = [sighting for sighting in self.sightings if not sighting.signature.is_harmless]
        self.shows_gpu_in_use = bool(phrase_spans(tensorflow_logs.GPU_IN_USE_PHRASES, self.pasted.flat))
        self.reached_gpu = self.shows_gpu_in_use or any(problem.signature.on_gpu for problem in self.problems)
        self.failure_line = self._last_error_line() or self._any_failure()
        self.went_on = not self.failure_line and re.search(tensorflow_logs.WORK_DONE, self.pasted.flat) is not None

    @property
    def ran_well_on_gpu(self) -> bool:
        """Whether it shows a GPU in use, and nothing that a successful run would not print."""
        has_only_soft_problems = all(problem.signature.soft for problem in self.problems)
        return self.shows_gpu_in_use and not self.failure_line and has_only_soft_problems

    def lines_of(self, code: str) -> list[str]:
        """Return the lines that show a signature; none if the text does not show it."""
        return next((sighting.lines for sighting in self.sightings if sighting.signature.code == code), [])

    def _last_error_line(self) -> str:
        """Return the last line that reports an error and is not known noise."""
        excused = [signature for signature in signatures() if signature.is_harmless]
        excused += [problem.signature for problem in self.problems if problem.signature.soft]
        noise = [phrase for signature in excused for phrase in signature.phrases]
        text = self.pasted.text
        errors = list(re.finditer(_ERROR_LINE, text))
        for error in reversed(errors[-_MOST_ERROR_LINES:]):
            if not phrase_spans(noise, squash(text[error.start() : error.end() + _NOISE_REACH])):
                line, _, _ = text[error.start() : error.start() + _LONGEST_QUOTE].strip().partition("\n")
                return line
        return ""

    def _any_failure(self) -> str:
        found = re.search(_ANY_FAILURE, self.pasted.flat)
        return self.pasted.quote(*found.span()) if found else ""


def opened_libraries(pasted: Pasted) -> list[str]:
    """Return the files that a log says were opened."""
    return list(dict.fromkeys(re.findall(tensorflow_logs.LIBRARY_OPENED, pasted.flat)))


def packages_in(pasted: Pasted) -> list[ListedPackage]:
    """Return the packages of a stack that a text lists or names."""
    listed = _packages_in_rows(pasted.text) + _packages_in_pip_reports(pasted.text)
    return listed + tensorflow_logs.packages_in_prose(pasted.text, listed)


def _packages_in_rows(text: str) -> list[ListedPackage]:
    found = []
    for row in re.finditer(_PACKAGE_ROW, text):
        build = row["build"] or ""
        channel = row["channel"] or ""
        has_condas_form = row["separator"] == "=" or build not in ("", "pip")
        is_condas = has_condas_form and "pypi" not in build and "pypi" not in channel
        listed = ListedPackage("conda" if is_condas else "pip", row["name"], row["version"].rstrip("."), build)
        found.append(listed._replace(channel=channel_among([channel])))
    return found


def _packages_in_pip_reports(text: str) -> list[ListedPackage]:
    found = []
    for report in re.findall(_PIP_REPORT, text):
        for word in report.replace("-\n", "-").split():
            name, _, version = word.rpartition("-")
            if re.fullmatch(_PACKAGE_NAME, name, re.IGNORECASE):
                found.append(ListedPackage("pip", name, version))
    return found


def read_stack(pasted: Pasted) -> PartialStack:
    """Return the stack that a text reveals.

    What a program loaded counts most, then a list of packages, and then what a person wrote.
    """
    listed = identify(packages_in(pasted), is_complete=False)
    text = cuda_logs.with_versions_apart(re.sub(_MISLEADING_VERSIONS, " ", pasted.text))
    stated_cuda = listed.cuda or cuda_logs.cuda_in_text(text, pasted.flat)
    cuda = cuda_logs.cuda_as_loaded(stated_cuda, opened_libraries(pasted))
    loaded_cudnn = cuda_logs.first_version(pasted.flat, parse_cudnn, *tensorflow_logs.CUDNN_LOADED)
    is_list = len(listed.packages) >= _FEWEST_IN_A_LIST or "Successfully installed" in text
    source = _build_source_in(text) or listed.source
    return listed.with_versions(_versions_in(text, listed))._replace(
        python=listed.python or cuda_logs.first_version(text, numbers, _PYTHON),
        cuda=cuda[:2],
        cudnn=loaded_cudnn or listed.cudnn or cuda_logs.cudnn_in_text(text),
        source=source,
        channel=(listed.channel or "unknown") if source == "conda" else None,
        package=listed.package if is_list or tensorflow_logs.has_telling_package_name(listed) else "",
    )


def _versions_in(text: str, listed: PartialStack) -> dict[Framework, str]:
    """Return the listed frameworks, with those that a person names.

    One who writes about TensorFlow names another framework mostly to say that it works.
    """
    if tensorflow := listed.tensorflow or tensorflow_logs.version_in_text(text):
        return listed.versions | {"tensorflow": tensorflow}
    return mentions.versions_in_text(text) | listed.versions


def _build_source_in(text: str) -> BuildSource | None:
    """Return who compiled the build, if a person says that it was conda or they themselves."""
    statement = re.search(_BUILD_SOURCE, text)
    if not statement:
        return None
    _, _, answer = statement[0].lower().rpartition(":")
    return "conda" if "conda" in answer else "custom"
