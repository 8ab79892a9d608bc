"""bundle: one file that installs with no registry, and of which nothing is trusted."""

import zipfile

import pytest

from tests.support.packages import CUBLAS
from tests.support.release import RELEASE_1, thaw
from tests.support.scenarios import scenario
from tests.support.user import LOCK, MANIFEST


@scenario
def bundle(locked):
    return locked("bundle", "--json").json["files"][0]


@pytest.fixture
def remote(new_user):
    return new_user("remote")


@pytest.fixture
def repacked(bundle, tmp_path):
    """Gives a copy of the bundle whose members went through `change`, with two more that aim outside it."""

    def repack(change):
        with zipfile.ZipFile(bundle) as source, zipfile.ZipFile(tmp_path / "changed.zip", "w") as target:
            for name in source.namelist():
                target.writestr(name, change(name, source.read(name)))
            target.writestr("../../escaped", "x")
            target.writestr(str(tmp_path / "escaped"), "x")
        return tmp_path / "changed.zip"

    return repack


def test_it_installs_with_no_registry(bundle, remote):
    assert remote.install("--bundle", bundle).requests == []
    assert remote.can_import()


def test_members_that_aim_outside_are_not_unpacked(repacked, remote, tmp_path):
    remote.install("--bundle", repacked(lambda _, data: data))
    assert [*tmp_path.rglob("escaped"), *remote.folder.parent.rglob("escaped")] == []


def test_a_package_that_is_not_the_locked_one_is_refused(repacked, remote):
    spoilt = repacked(lambda name, data: data[::-1] if CUBLAS in name else data)
    refused = remote.install("--bundle", spoilt, status=1)
    assert (refused.code, refused.requests) == ("archive-damaged", [])


def test_a_lock_whose_file_names_aim_outside_is_refused(repacked, remote):
    def aim_outside(name, data):
        return data.replace(b"/six-1.16-py3", b"/..%2F..%2Fsix-1.16-py3") if name.endswith(".json") else data

    assert remote.install("--bundle", repacked(aim_outside), status=2).code == "lock-damaged"


def test_a_file_that_is_no_bundle_is_refused(project):
    assert project.install("--bundle", MANIFEST, status=2).code == "bad-input"


def test_it_is_not_written_over_another_file(locked):
    assert locked("bundle", "-o", MANIFEST, "--json", status=2).code == "path-taken"


def test_a_lock_that_already_holds_a_credential_is_not_bundled(user, tmp_path):
    thaw(RELEASE_1, tmp_path / "old")
    lock = (tmp_path / "old/verified" / LOCK).read_text().partition("\n")[2]
    user.write(LOCK, lock.replace("${ENVBUILDER_PYPI_FILES}", "https://a:b'c@example.org"))
    assert user("bundle", "--json", status=2).code == "credential-in-address"
