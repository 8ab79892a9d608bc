"""Read the [options] of setuptools' setup.cfg."""

import configparser
import functools

from envbuilder.model.errors import InputError
from envbuilder.model.requirements import UserRequirement
from envbuilder.project.importers.imported import DependencyFile, ImportedRequirements
from envbuilder.project.importers.lines import parse_python_range
from envbuilder.project.importers.requirements_txt import RequirementsReader, without_comment
from envbuilder.project.locating import parse_located
from envbuilder.system.textio import locate, refuse_conflicts

FILE_NAME = "setup.cfg"
_FILE_DIRECTIVE = "file:"
_EXTRAS = "options.extras_require"


def read_setup_cfg(file: DependencyFile) -> ImportedRequirements:
    """Read install_requires, python_requires and the extras."""
    sections = _parse(file)
    imported = ImportedRequirements()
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
    for name, value in sections.get(_EXTRAS, {}).items():
        imported.optional[name] = [] if "%(" in value else read_list(name, value)  # %(other)s repeats another extra
    return imported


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
