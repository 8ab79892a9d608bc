"""Catalogues that differ from the packaged one."""

from envbuilder.catalog.rehearsals import by_release_and_gpu


def with_rehearsals(catalog, rehearsals):
    """Return the catalogue with these rehearsals in place of TensorFlow's own."""
    known = catalog.of("tensorflow")
    readers = known.readers._replace(rehearsals=lambda: by_release_and_gpu(rehearsals))
    return catalog.with_section("tensorflow", known.copy_with(readers=readers))
