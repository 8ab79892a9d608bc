"""Load the catalogue: each framework's packaged data and CUDA's, with the user's own additions on top."""

import functools
from pathlib import Path

from envbuilder.catalog.model import Catalog, Section
from envbuilder.catalog.scans import (
    BUILDS_FILE,
    Scans,
    damaged_entry,
    joined,
    read_packaged_scans,
    read_users_scans,
    users_file,
)
from envbuilder.cuda.libraries import PACKAGED_LIBRARIES, load_libraries
from envbuilder.frameworks.jax import catalog as jax_catalog
from envbuilder.frameworks.tensorflow import catalog as tensorflow_catalog
from envbuilder.frameworks.torch import catalog as torch_catalog
from envbuilder.model.kinds import DEFAULT_FRAMEWORK, FRAMEWORKS, Framework

DATA_OF: dict[Framework, Path] = {framework: Path(__file__).parent / framework / "data" for framework in FRAMEWORKS}
_DAMAGE = (KeyError, TypeError, AttributeError)


def load_catalog() -> Catalog:
    """Return the catalogue. It is read once, and again only if the user's own file has changed."""
    path = users_file()
    return _load(path, path.stat().st_mtime_ns if path.exists() else 0)


def packaged_scans() -> Scans:
    """Return all the scans that ship with envbuilder."""
    paths = [PACKAGED_LIBRARIES, *(data / BUILDS_FILE for data in DATA_OF.values())]
    return joined(*map(read_packaged_scans, paths))


@functools.lru_cache(maxsize=1)
def _load(_users_file: Path, _changed_at: int) -> Catalog:
    packaged, own = read_packaged_scans(PACKAGED_LIBRARIES), read_users_scans()
    try:
        libraries = load_libraries([*packaged.libraries, *own.libraries])
    except _DAMAGE as error:
        raise damaged_entry(error) from None
    of_default = _read_section(own, DEFAULT_FRAMEWORK)
    return Catalog(
        date=max(packaged.date, of_default.date),
        libraries=libraries,
        newest_python=tensorflow_catalog.newest_python(),
        read_section=lambda framework: of_default if framework == DEFAULT_FRAMEWORK else _read_section(own, framework),
    )


def _read_section(own: Scans, framework: Framework) -> Section:
    try:
        if framework == "tensorflow":
            return tensorflow_catalog.load_section(own)
        return torch_catalog.load_section(own) if framework == "torch" else jax_catalog.load_section(own)
    except _DAMAGE as error:
        raise damaged_entry(error) from None
