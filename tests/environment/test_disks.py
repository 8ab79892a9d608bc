"""Disks that are too small, that fill up, or that are not the same."""

import pytest

from tests.support.files import copy_exactly
from tests.support.marks import first_by_default
from tests.support.packages import enlarge_cublas
from tests.support.wrappers import mounted

FILLERS = {"bytes": "cat /dev/zero > $0/full", "inodes": "i=0; while true > $0/full$i; do i=$((i+1)); done"}


def on_a_new_disk(user, variable, mount_options="defaults"):
    """Options that give a command an empty disk for the folder that `variable` names."""
    folder = user.home / "disk"
    return {"env": {variable: str(folder)}, "wrapper": mounted(f'mount -t tmpfs -o {mount_options} none "$0"', folder)}


@pytest.mark.slow
def test_a_small_disk_is_seen_before_downloading(project, registry):
    enlarge_cublas(registry)
    project("lock")
    refused = project.install(status=1, **on_a_new_disk(project, "ENVBUILDER_HOME", "size=8m"))
    assert (refused.code, refused.requests) == ("disk-full", [])


@pytest.mark.slow
@pytest.mark.parametrize("inodes", [40, 130])
def test_a_disk_that_fills_anyway_is_named(locked, inodes):
    few_inodes = on_a_new_disk(locked, "ENVBUILDER_HOME", f"size=1g,nr_inodes={inodes}")
    assert locked.install(status=1, **few_inodes).code == "disk-full"


@pytest.mark.slow
def test_a_cache_on_another_filesystem_is_copied_from_and_that_is_said(locked):
    assert "copied" in locked("install", "--no-verify", **on_a_new_disk(locked, "ENVBUILDER_CACHE")).err
    assert locked.can_import()


@pytest.mark.parametrize("command", ["remove", "clean"])
@pytest.mark.parametrize("used_up", first_by_default(1, FILLERS))
@pytest.mark.slow
def test_space_is_freed_on_a_full_disk(rebuilt, command, used_up):
    for lock in (*rebuilt.store.glob("locks/*"), rebuilt.store / "cache/users/gate"):
        lock.unlink(missing_ok=True)
    copy_exactly(rebuilt.store, rebuilt.home / "saved")
    script = 'mount -t tmpfs -o size=20m,nr_inodes=2000 none "$0"; cp -a "$0/../saved/." "$0"'
    wrapper = mounted(f"{script}; ({FILLERS[used_up]}) 2>/dev/null || true", rebuilt.store)
    assert rebuilt(command, "--json", wrapper=wrapper).json["freed_bytes"] > 0
