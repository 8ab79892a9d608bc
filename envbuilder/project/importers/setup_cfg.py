"""Read the [options] of setuptools' setup.cfg."""

import configparser
import functools
import re

from envbuilder.model.errors import InputError
from envbuilder.model.requirements import UserRequirement
from envbuilder.model.specifiers import normalise
from envbuilder.project.importers.imported import DependencyFile, ImportedRequirements
from envbuilder.project.importers.lines import parse_python_range
from envbuilder.project.importers.own_extras import expand_own_extras
from envbuilder.project.importers.requirements_txt import RequirementsReader, without_comment
from envbuilder.project.locating import parse_located
from envbuilder.system.textio import locate, refuse_conflicts

FILE_NAME = "setup.cfg"
_FILE_DIRECTIVE = "file:"
_EXTRAS = "options.extras_require"
_OTHER_EXTRA = r"%\(([^)]*)\)s"  # which stands for the lines of that extra


def read_setup_cfg(file: DependencyFile) -> ImportedRequirements:
    """Read install_requires, python_requires and the extras."""
    sections = _parse(file)
    imported = ImportedRequirements(name=normalise(sections.get("metadata", {}).get("name", "")))
    reader = RequirementsReader(imported, file.root)
    at = functools.partial(locate, file.text, str(file.path))

    def read_list(key: str, value: str) -> list[UserRequirement]:
        found: list[UserRequirement] = []
        if value.strip().startswith(_FILE_DIRECTIVE):
            for name in value.strip().removeprefix(_FILE_DIRECTIVE).split(","):
                reader.read_included(name.strip(), at(key), file.path.parent, found)
            return found
        read_line = functools.partial(reader.read_line, folder=file.path.parent, into=found)
        for line in value.split("\n" if "\n" in value else ";"):  # as setuptools does
            parse_located(read_line, without_comment(line), at, key)
        return found

    options = {key.replace("-", "_"): value for key, value in sections.get("options", {}).items()}
    imported.pip = read_list("install_requires", options.get("install_requires", ""))
    python = without_comment(options.get("python_requires", ""))
    imported.python = parse_located(parse_python_range, python, at, "python_requires")
    extras = sections.get(_EXTRAS, {})
    for name in extras:
        texts = [re.sub(f"{_OTHER_EXTRA}.*", "", extras[each]) for each in _with_repeated(name, extras)]
        imported.optional[name] = [line for text in texts for line in read_list(name, text)]
    expand_own_extras(imported)
    return imported


def _with_repeated(name: str, extras: dict[str, str]) -> list[str]:
    """Return the name of an extra, and those of the extras whose lines it repeats."""
    reached = [name]
    for each in reached:  # which grows
        repeated = dict.fromkeys(re.findall(_OTHER_EXTRA, extras[each].lower()))
        reached += [other for other in repeated if other in extras and other not in reached]
    return reached


def _parse(file: DependencyFile) -> dict[str, dict[str, str]]:
    refuse_conflicts(file.text, str(file.path))
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(file.text)
    except configparser.MissingSectionHeaderError as error:
        raise InputError("expected a [section]", where=f"{file.path}:{error.lineno}") from None
    except configparser.ParsingError as error:
        line, _ = error.errors[0]
        raise InputError("expected KEY = VALUE", where=f"{file.path}:{line}") from None
    return {name: dict(parser[name]) for name in parser.sections()}
