"""Read a lock as stock conda-lock does."""


def as_conda_lock_reads(path):
    # Imported here, since it takes most of a second and most runs of a few tests never need it.
    from conda_lock.lockfile import parse_conda_lock_file

    return parse_conda_lock_file(path)


def versions_in(path):
    return {package.name: package.version for package in as_conda_lock_reads(path).package}
