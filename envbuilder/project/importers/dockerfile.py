"""Read a Dockerfile: the release in its base image's tag, and its `pip install` commands."""

import contextlib
import os
import re
import shlex
from pathlib import PurePosixPath

from envbuilder.frameworks.in_projects import framework_named_by, requirements_of_image
from envbuilder.model.errors import InputError
from envbuilder.model.requirements import UserRequirement, as_local_path, parse_pip, with_wheel_version
from envbuilder.model.specifiers import both, implies, overlap
from envbuilder.project.importers import reasons
from envbuilder.project.importers.dockerfile_syntax import Instruction, as_list, commands_in, instructions_in
from envbuilder.project.importers.imported import DependencyFile, ImportedRequirements
from envbuilder.project.importers.needs import named_among
from envbuilder.project.importers.requirements_txt import RequirementsReader
from envbuilder.system.textio import refuse_conflicts

_VARIABLE = r"\$(?:\{(?P<braced>\w+)(?::?-(?P<default>[^}]*))?\}|(?P<bare>\w+))"
_PYTHON_IMAGE = r"(.+/)?python:(?P<minor>\d\.\d+).*"
_PIP = r"(.*/)?pip[\d.]*"
_OTHER_INSTALLER = r"(.*/)?(apt|apt-get|apk|yum|dnf|conda|mamba|micromamba|poetry|pipenv|uv|pixi)"
_INSTALLING_WORDS = {"install", "add", "sync", "create"}
_MAY_INSTALL = r"pip|\b(install|add|sync|create)\b"
_REDIRECTION = r"\d?(>>?|<).*"
_PATH = r"[./~].*|[^:@]+\.(whl|tar\.gz)"
_UPGRADE_OPTIONS = {"-U", "--upgrade"}
_JOINED_OPTIONS = r"-[qvUI]+[rc]?"  # such as -qU
_FILE_OPTIONS = ("-r", "--requirement", "-c", "--constraint")
_INDEX_OPTIONS = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links", "--no-binary", "--only-binary")
_OPTIONS_WITH_VALUE = (
    *_FILE_OPTIONS,
    *_INDEX_OPTIONS,
    *("--trusted-host", "--default-timeout", "--timeout", "--retries", "--proxy", "--cert", "--cache-dir", "--log"),
    *("-t", "--target", "--prefix", "--root", "--src", "--python", "--upgrade-strategy", "--progress-bar"),
    *("--use-feature", "--use-deprecated", "--root-user-action", "--global-option", "--install-option"),
    *("-C", "--config-settings"),
)


def read_dockerfile(file: DependencyFile) -> ImportedRequirements:
    """Read every stage. As with pip, an installed version stays until a line excludes or upgrades it."""
    refuse_conflicts(file.text, str(file.path))
    reader = _DockerfileReader(file)
    for instruction in instructions_in(file.text):
        reader.read(instruction)
    return reader.result()


class _DockerfileReader:
    def __init__(self, file: DependencyFile) -> None:
        self._file = file
        self._imported = ImportedRequirements()
        self._reader = RequirementsReader(self._imported, file.root)
        self._variables: dict[str, str] = {}
        self._copied: dict[str, str] = {}  # for a file's name in the image, its path in the project
        self._of_image: list[UserRequirement] = []
        self._installed: dict[tuple[str, str], list[UserRequirement]] = {}  # the lines that a package still meets
        self._upgrades: set[UserRequirement] = set()  # the lines that were installed with --upgrade
        self._where = ""

    def read(self, instruction: Instruction) -> None:
        self._where = f"{self._file.path}:{instruction.line}"
        rest = re.sub(_VARIABLE, self._value_of, instruction.rest)
        rest = re.sub(r"^(--\S+ +)+", "", rest)  # such as --platform and --mount
        if instruction.keyword in ("ARG", "ENV"):
            self._read_variables(rest)
        elif instruction.keyword == "FROM":
            self._read_image(rest.partition(" ")[0])
        elif instruction.keyword in ("COPY", "ADD"):
            *sources, target = as_list(rest) or rest.split() or [""]
            for source in sources:
                self._copied[PurePosixPath(source).name] = self._copied[PurePosixPath(target).name] = source
        elif instruction.keyword == "RUN" and re.search(_MAY_INSTALL, rest):
            for words in commands_in(rest, self._where):
                self._read_command(words)

    def result(self) -> ImportedRequirements:
        installed = [line for lines in self._installed.values() for line in lines]
        left_of_image = [package for package in self._of_image if self._stays(package, installed)]
        self._imported.pip = [*left_of_image, *installed]
        return self._imported

    def _stays(self, of_image: UserRequirement, installed: list[UserRequirement]) -> bool:
        """Return whether no installed line replaces a package of the image. A framework's replacement is reported."""
        framework = framework_named_by(of_image)
        if not framework:
            return all(line.name != of_image.name for line in installed)
        for line in installed:
            if framework not in named_among([line], self._file.platform):
                continue
            if not of_image.specifier and line.specifier:
                return False
            if self._replaces(line, of_image):
                if of_image.specifier not in ("", line.specifier):
                    self._imported.changes.add(reasons.IMAGE_REPLACED, f"{of_image.text} by {line.text}")
                return False
        return True

    def _replaces(self, line: UserRequirement, installed: UserRequirement) -> bool:
        """Return whether pip, given this line, would replace what is installed."""
        if line.url or line in self._upgrades:
            return True
        constraints = [each.specifier for each in self._imported.constraints if each.identity == line.identity]
        return not overlap(with_wheel_version(installed).specifier, both(line.specifier, *constraints))

    def _value_of(self, variable: re.Match[str]) -> str:
        """Return a variable's value; one that is unknown stays as it is written."""
        return self._variables.get(variable["braced"] or variable["bare"]) or variable["default"] or variable[0]

    def _read_variables(self, text: str) -> None:
        with contextlib.suppress(ValueError):
            words = shlex.split(text)
            if len(words) > 1 and "=" not in words[0]:  # the old form, ENV NAME VALUE
                words = [f"{words[0]}={' '.join(words[1:])}"]
            for name, _, value in (word.partition("=") for word in words):
                if value:
                    self._variables[name] = value

    def _read_image(self, image: str) -> None:
        image, _, _ = image.partition("@")  # a digest
        if python := re.fullmatch(_PYTHON_IMAGE, image):
            self._imported.python = f"=={python['minor']}.*"
        elif requirements := requirements_of_image(image):
            self._refuse_variable(image)
            self._of_image = [parse_pip(text, self._where) for text in requirements]

    def _read_command(self, words: list[str]) -> None:
        program = next((index for index, word in enumerate(words) if re.fullmatch(_PIP, word)), len(words))
        after_pip = words[program + 1 :]
        if "install" in after_pip:
            self._read_pip_install(after_pip[after_pip.index("install") + 1 :])
        elif _INSTALLING_WORDS & set(words) and any(re.fullmatch(_OTHER_INSTALLER, word) for word in words[:3]):
            self._imported.changes.add(reasons.NOT_PIP, " ".join(word for word in words if not word.startswith("-")))

    def _read_pip_install(self, arguments: list[str]) -> None:
        found: list[UserRequirement] = []
        arguments = [part for word in arguments for part in _separate_options(word)]
        words = iter(arguments)
        for word in words:
            option, has_value, value = word.partition("=")
            if option in _OPTIONS_WITH_VALUE:
                self._read_option(option, value if has_value else next(words, ""), found)
            elif re.fullmatch(_REDIRECTION, word):
                break
            elif re.fullmatch(_PATH, word):
                self._imported.changes.add(reasons.IN_IMAGE, word)
            elif not word.startswith("-"):
                self._refuse_variable(word)
                self._reader.read_line(word, self._where, self._file.path.parent, found)
        if _UPGRADE_OPTIONS.intersection(arguments):
            self._upgrades.update(found)
        self._install(found)

    def _install(self, lines: list[UserRequirement]) -> None:
        """Record the lines of one command, in place of the earlier ones that they replace."""
        for line in lines:
            earlier = self._installed.get(line.identity, [])
            self._installed[line.identity] = [each for each in earlier if not self._replaces(line, each)]
        for line in lines:
            kept = self._installed[line.identity]
            is_met = any(implies(each.specifier, line.specifier) and line.extras <= each.extras for each in kept)
            if line.url or not is_met:
                kept.append(line)

    def _read_option(self, option: str, value: str, into: list[UserRequirement]) -> None:
        if option in _FILE_OPTIONS:
            self._reader.read_line(f"{option} {self._in_project(value)}", self._where, self._file.path.parent, into)
        elif option in _INDEX_OPTIONS:
            self._imported.leave_out_option(option, value)

    def _in_project(self, path_in_image: str) -> str:
        """Return the project's file that was copied to this path, relative to the Dockerfile."""
        folder = self._file.path.parent
        parts = PurePosixPath(path_in_image.lstrip("/")).parts
        endings = ["/".join(parts[start:]) for start in range(len(parts))]
        copied = self._copied.get(parts[-1], "") if parts else ""
        for context in (folder, self._file.root, folder / ".."):  # the build's context is not written anywhere
            for name in (copied, *endings):
                if os.path.isfile(context / name):
                    return as_local_path(context / name, folder)
        raise InputError(f"the project has no file for {path_in_image!r}", where=self._where)

    def _refuse_variable(self, word: str) -> None:
        if "$" in word:
            hint = "give the variable a default, as in ARG NAME=VALUE"
            raise InputError(f"{word!r} depends on what the build is given", where=self._where, hint=hint)


def _separate_options(word: str) -> list[str]:
    """Return each of the short options that are joined in a word; any other word as it is."""
    return [f"-{letter}" for letter in word[1:]] if re.fullmatch(_JOINED_OPTIONS, word) else [word]
