"""Catalogues that differ from the packaged one."""

from envbuilder.catalog.model import Section
from envbuilder.catalog.rehearsals import by_release_and_gpu


def with_rehearsals(catalog, rehearsals):
    """Return the catalogue with these rehearsals in place of TensorFlow's own."""
    known = catalog.of("tensorflow")
    readers = known.readers._replace(rehearsals=lambda: by_release_and_gpu(rehearsals))
    section = Section(
        date=known.date,
        main_builds=known.main_builds,
        side_pins=known.side_pins,
        defects=known.defects,
        readers=readers,
    )
    return catalog.with_section("tensorflow", section)
