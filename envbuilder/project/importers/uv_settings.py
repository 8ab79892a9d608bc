"""Read the settings in [tool.uv] that bear on which versions a project gets."""

import datetime
import re

from envbuilder.model.requirements import UserRequirement, parse_pip, with_specifier
from envbuilder.project.importers import reasons
from envbuilder.project.importers.imported import ImportedRequirements
from envbuilder.project.importers.indexes import own_index_at
from envbuilder.project.importers.tables import Table, index_addresses

_DATE_KEY = "exclude-newer"
_KEYS_OF_ADDRESSES = ("index-url", "extra-index-url", "find-links")
# These change what uv installs, and a manifest has nothing like them.
_NOT_TAKEN = (
    r".*index.*|find-links|no-(binary|build|sources).*|prerelease|resolution|fork-strategy|torch-backend|pip"
    r"|(required-)?environments|conflicts|dependency-metadata|exclude-(dependencies|newer-package)"
    r"|build-constraint-dependencies|extra-build-.*|config-settings.*"
)


def read_uv_settings(settings: Table, imported: ImportedRequirements) -> None:
    """Take the constraints, the date, and the overrides of the project's own lines. Report what is not taken."""
    imported.constraints += _requirements(settings, "constraint-dependencies", imported)
    for override in _requirements(settings, "override-dependencies", imported):
        _take_override(override, imported)
    if _DATE_KEY in settings.values:
        _take_date(str(settings.values[_DATE_KEY]), imported)
    for key in settings.values:
        if re.fullmatch(_NOT_TAKEN, key):
            imported.changes.add(reasons.OWN_INDEX if _only_chooses_a_build(settings, key) else reasons.UV_SETTING, key)


def _only_chooses_a_build(settings: Table, key: str) -> bool:
    """Return whether a setting does no more than point at PyTorch's or JAX's own index."""
    if key == "index":
        return all(map(own_index_at, index_addresses(settings, key).values()))
    if key in _KEYS_OF_ADDRESSES:
        return all(map(own_index_at, settings.texts(key)))
    return key == "torch-backend"


def _requirements(settings: Table, key: str, imported: ImportedRequirements) -> list[UserRequirement]:
    """Return the requirements in a list. A table in it is reported."""
    texts = [item for item in settings.items(key) if isinstance(item, str)]
    if texts != settings.items(key):
        imported.changes.add(reasons.UV_SETTING, f"the tables in {key}")
    return [settings.parse(key, parse_pip, text) for text in texts]


def _take_override(override: UserRequirement, imported: ImportedRequirements) -> None:
    """Put an override's versions in the project's own lines. What other packages require cannot be changed."""
    is_plain = override.name and not (override.marker or override.url)
    reason = reasons.OVERRIDE_LEFT_OUT
    for lines in (imported.pip, *imported.optional.values()):
        for index, line in enumerate(lines):
            if is_plain and line.name == override.name:
                lines[index] = with_specifier(line, override.specifier)
                reason = reasons.OVERRIDE
    imported.changes.add(reason, override.text)


def _take_date(value: str, imported: ImportedRequirements) -> None:
    """Take the day of a date or a time. A span, such as "1 week", names no day."""
    try:
        imported.as_of = datetime.date.fromisoformat(re.split("[Tt ]", value)[0]).isoformat()
    except ValueError:
        imported.changes.add(reasons.UV_SETTING, f"{_DATE_KEY} = {value}")
