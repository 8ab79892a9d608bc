"""The text of a lock: the same for the same inputs, and what stock conda-lock would write."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envbuilder.locking.facts import LockFacts
from envbuilder.locking.lockfile import Lock, render_lock
from envbuilder.locking.packages import LockedPackage
from tests.support import samples
from tests.support.locks import as_conda_lock_reads
from tests.support.properties import awkward_text
from tests.support.user import LOCK, MANIFEST

COMMIT = "0123456789abcdef0123456789abcdef01234567"
KINDS = [
    *samples.PACKAGES,
    LockedPackage("pip", "far", "1.0", f"git+https://example.org/far@{COMMIT}", COMMIT, depends=("six >=1", "pandas")),
    LockedPackage("pip", "hidden", "2", "${ENVBUILDER_PYPI_FILES}/hidden-2-py3-none-any.whl", "d" * 64, size=6_000_000),
]


def without_comments(text):
    return "".join(line for line in text.splitlines(keepends=True) if not line.startswith("#"))


def as_conda_lock_writes(path):
    """The text that conda-lock's own models and writer give for the lock at `path`, without their comments."""
    from conda_lock.lockfile import write_conda_lock_file

    write_conda_lock_file(as_conda_lock_reads(path), Path("theirs.yml"), metadata_choices=None, include_help_text=False)
    return without_comments(Path("theirs.yml").read_text(encoding="utf-8"))


@pytest.mark.parametrize("platform", ["linux-64", "win-64"])
def test_every_kind_of_package_is_written_as_conda_lock_would(platform):
    channels = ["conda-forge", "${ENVBUILDER_CHANNEL}/c"]
    text = render_lock(KINDS, platform, channels, LockFacts("a1" * 32, direct=["far"]))
    Path("ours.yml").write_text(text, encoding="utf-8")
    assert without_comments(text) == as_conda_lock_writes(Path("ours.yml"))


@given(st.lists(st.sampled_from(KINDS), unique=True), st.dictionaries(st.sampled_from("AB"), awkward_text()))
def test_what_is_written_is_read_back(packages, variables):
    lock = Lock(render_lock(packages, "linux-64", ["c"], LockFacts("x", variables=variables)), Path("lock"))
    in_order = [package._replace(depends=tuple(sorted(package.depends))) for package in sorted(packages)]
    assert (lock.packages, lock.variables) == (in_order, variables)


def test_the_same_inputs_give_the_same_bytes_for_someone_else(locked, new_user):
    other = new_user("other")
    other.write(MANIFEST, locked.read(MANIFEST))
    other("lock")
    assert locked.tree() == other.tree()


def test_a_lock_names_no_folder_of_this_machine(locked):
    assert str(locked.folder) not in locked.read(LOCK)


def test_every_package_has_its_hash(locked):
    assert all(package.hash.sha256 for package in as_conda_lock_reads(locked.project / LOCK).package)


def test_a_merge_conflict_is_named_with_its_line(locked):
    line = locked.read(LOCK).splitlines().index("package:") + 2
    locked.replace(LOCK, "package:\n", "package:\n<<<<<<< HEAD\n")
    refused = locked("install", "--json", status=2)
    assert refused.code == "merge-conflict" and f"conda-lock.yml:{line}:" in refused.error


def test_a_lock_of_a_later_format_is_not_replaced_even_on_request(locked):
    locked.replace(LOCK, "envbuilder.format: '1'", "envbuilder.format: '3'")
    refused = locked("lock", "--upgrade", "--json", status=2)
    assert refused.code == "format-unsupported" and "format 3" in refused.error
