"""Real faults: a registry that misbehaves, signals, a full disk, damaged caches and other processes."""

import json
import os
import random
import shutil
import signal
import subprocess
import time
import zipfile
from pathlib import Path

import pytest

from tests.support.registry import LARGE, PYTHON
from tests.support.user import mounted

QUICK = {"ENVBUILDER_HTTP_TIMEOUT": "1"}
INSTALL = ("install", "--no-verify")


def environments(user):
    return user("list", "--json").json["environments"]


def test_passing_faults_are_retried_and_a_dropped_download_resumes(locked, registry):
    registry.faults = {LARGE: [503, "drop", "stall"], "six-1.16-py3-none-any.whl": [429, "corrupt", "short"]}
    locked(*INSTALL, env=QUICK)
    assert [headers.get("Range") for path, headers in registry.requests if LARGE in path][-1].startswith("bytes=")
    assert locked.python("import six; print(six.__version__)") == "1.16"


@pytest.mark.parametrize(
    ("faults", "said"),
    [
        ([500] * 99, "in 5 attempts: HTTP 500"),
        (["corrupt"] * 99, "not the locked"),
        ([404], "is gone from the registry"),
    ],
)
@pytest.mark.slow
def test_a_lasting_fault_installs_nothing_and_keeps_what_was_finished(locked, registry, faults, said):
    registry.faults = {LARGE: list(faults)}
    error = locked(*INSTALL, status=1).err
    assert said in error and LARGE in error and len(registry.downloads(LARGE)) <= 5
    assert environments(locked) == []
    cached = {path.name for path in locked.store.glob("cache/files/*/*.*")}
    registry.faults, registry.requests[:] = {}, []
    locked(*INSTALL)
    assert not cached & {path.rpartition("/")[2] for path in registry.downloads()}


@pytest.mark.slow
def test_a_registry_that_is_down_while_locking(project, registry):
    registry.faults = {"repodata.json": [503, 503]}
    project("lock")
    registry.stop()
    assert (
        "check the network"
        in project(
            "lock",
            "--upgrade",
            "--with",
            "pandas",
            status=1,
            env={"UV_HTTP_RETRIES": "0", "ENVBUILDER_HOME": str(project.home / "new")},
        ).err
    )


def test_damage_in_any_cache_is_never_installed(project):
    project("create", "--no-verify", "--with", "conda:tool")
    prefix = Path(project.python("import sys; print(sys.prefix)"))
    time.sleep(0.05)
    # Editing in place, at the same size, reaches the unpacked caches through the hard links.
    (prefix / "share/tool.txt").write_text("wrong")
    (prefix / f"lib/python{PYTHON}/site-packages/six.py").write_text("__version__ = '6.66'\n")
    archive = next(project.store.glob(f"cache/files/*/{LARGE}"))
    archive.write_bytes(archive.read_bytes()[::-1])
    project(*INSTALL, "--rebuild")
    assert (
        project.python("import six, sys; print(six.__version__, open(sys.prefix + '/share/tool.txt').read())")
        == "1.16 sound"
    )
    assert zipfile.is_zipfile(archive)


def test_concurrent_runs_wait_and_share_downloads(locked, registry, tmp_path):
    shutil.copytree(locked.project, tmp_path / "other")
    children = [locked.start(*INSTALL, "--json", cwd=cwd) for cwd in (None, None, tmp_path / "other")]
    outputs = [child.communicate(timeout=120) for child in children]
    assert [child.returncode for child in children] == [0, 0, 0], outputs
    assert len(registry.downloads(LARGE)) == 1 and len(list(locked.store.glob("envs/*/g*"))) == 2


def test_a_waiter_gets_a_dead_holders_lock_and_clean_waits(locked, registry):
    registry.faults = {LARGE: ["stall"]}
    holder = locked.start(*INSTALL)
    while not registry.downloads(LARGE):
        time.sleep(0.05)
    cleaner = locked.start("clean")
    assert b"waiting for another envbuilder" in cleaner.stderr.readline()
    holder.kill()
    assert cleaner.wait(60) == 0
    locked(*INSTALL)


def test_a_small_disk_is_seen_before_downloading(locked, registry):
    wrapper = mounted('mount -t tmpfs -o size=8m none "$0"', locked.home / "small")
    error = locked(*INSTALL, env={"ENVBUILDER_HOME": str(locked.home / "small")}, wrapper=wrapper, status=1).err
    assert "are needed in" in error and registry.downloads() == []


@pytest.mark.parametrize("inodes", [40, 130])
@pytest.mark.slow
def test_a_disk_that_fills_anyway(locked, inodes):
    wrapper = mounted(f'mount -t tmpfs -o size=1g,nr_inodes={inodes} none "$0"', locked.home / "small")
    assert (
        "disk or quota is full"
        in locked(*INSTALL, env={"ENVBUILDER_HOME": str(locked.home / "small")}, wrapper=wrapper, status=1).err
    )


@pytest.mark.slow
def test_a_cache_on_another_filesystem(locked):
    wrapper = mounted('mount -t tmpfs none "$0"', locked.home / "other")
    assert (
        "copied instead of linked"
        in locked(*INSTALL, env={"ENVBUILDER_CACHE": str(locked.home / "other")}, wrapper=wrapper).err
    )
    assert locked.python("import six; print('whole')") == "whole"


def test_a_read_only_home_runs_and_says_why_it_cannot_build(installed):
    wrapper = mounted('mount --bind "$0" "$0"; mount -o remount,ro,bind "$0"', installed.home)
    code = "import os, six; print(all(os.access(os.environ[name], os.W_OK) for name in ('CUDA_CACHE_PATH', 'PYTHONPYCACHEPREFIX')))"
    assert installed.python(code, wrapper=wrapper) == "True"
    installed(*INSTALL, wrapper=wrapper)
    assert "set ENVBUILDER_HOME" in installed(*INSTALL, "--rebuild", wrapper=wrapper, status=1).err


def test_a_bundle_installs_with_no_registry_and_trusts_nothing(locked, new_user, registry, tmp_path):
    bundle = locked("bundle", "--json").json["files"][0]
    locked("bundle", "-o", "envbuilder.toml", status=2)
    registry.requests.clear()

    def changed(change):
        with zipfile.ZipFile(bundle) as source, zipfile.ZipFile(tmp_path / "changed.zip", "w") as target:
            for name in source.namelist():
                target.writestr(name, change(name, source.read(name)))
            target.writestr("../../escaped", "x")
            target.writestr(str(tmp_path / "escaped"), "x")
        return tmp_path / "changed.zip"

    remote = new_user("remote")
    assert (
        "not the locked one"
        in remote(*INSTALL, "--bundle", changed(lambda n, data: data[::-1] if LARGE in n else data), status=1).err
    )
    remote(
        *INSTALL,
        "--bundle",
        changed(
            lambda n, data: data.replace(b"/six-1.16-py3", b"/..%2F..%2Fsix-1.16-py3") if n.endswith(".json") else data
        ),
        status=2,
    )
    remote(*INSTALL, "--bundle", locked.project / "envbuilder.toml", status=2)
    remote(*INSTALL, "--bundle", changed(lambda _, data: data))
    assert remote.python("import six; print('whole')") == "whole"
    assert (registry.requests, list(tmp_path.rglob("escaped"))) == ([], [])


def test_locks_are_recovered_after_a_kill_between_two_renames(locked):
    before = locked.tree()
    (locked.project / "locks/tf-gpu").rename(locked.project / "locks/.tf-gpu.old")
    locked("lock", "--check")
    assert locked.tree() == before


def processes_of(user):
    mark = f"ENVBUILDER_HOME={user.store}".encode()
    found = []
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        try:
            found += [pid] if mark in Path("/proc", pid, "environ").read_bytes() else []
        except OSError:
            continue
    return found


KILLED = {
    "create": ("create", "--no-verify", "--with", "pandas"),
    "lock": ("lock", "--with", "pandas"),
    "install": (*INSTALL, "--rebuild"),
    "init": ("init", "--github", "--docker"),
    "remove": ("remove",),
}


@pytest.mark.slow
@pytest.mark.parametrize("command", KILLED)
def test_killed_at_any_moment(installed, registry, tmp_path, command):
    """Twelve seeded moments for each command, spread over the time that it takes here."""
    user, chance, saved = installed, random.Random(command), tmp_path / "saved"
    user.write("Makefile", "all:\n\ttrue\n")
    shutil.rmtree(user.store / "cache")
    subprocess.run(["cp", "-a", user.home.parent, saved], check=True)
    before, began = user.tree(), time.monotonic()
    user(*KILLED[command])
    duration, after, hits = time.monotonic() - began, user.tree(), 0
    while hits < 12:
        shutil.rmtree(user.home.parent)
        subprocess.run(["cp", "-a", saved, user.home.parent], check=True)
        child = user.start(*KILLED[command])
        time.sleep(chance.uniform(0.15, 1) * duration)
        if child.poll() is not None:
            duration *= 0.95
            continue
        hits += 1
        child.send_signal(chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGINT]))
        child.communicate(timeout=60)
        deadline = time.monotonic() + 10
        while processes_of(user) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert processes_of(user) == []

        files = {name: data for name, data in user.tree().items() if "/." not in f"/{name}" or name in after}
        assert all(data in (before.get(name), after.get(name)) for name, data in files.items()) and set(before) <= set(
            files
        )
        locks = [{k: v for k, v in tree.items() if k.startswith("locks/")} for tree in (files, before, after)]
        assert locks[0] in locks[1:]
        if command != "remove" or environments(user):
            assert user.python("import six, numpy; print('whole')") == "whole"

        cached = {path.name for path in user.store.glob("cache/files/*/*.*")}
        registry.requests.clear()
        user(*KILLED[command], status=None if command == "remove" else 0)
        assert {name: data for name, data in user.tree().items() if not name.endswith(".tmp")} == after
        assert not cached & {
            path.rpartition("/")[2] for path, headers in registry.requests if headers.get("User-Agent") == "envbuilder"
        }
        assert len(environments(user)) == (command != "remove")
        assert command != "remove" or not list(user.store.glob("envs/*/g*"))
        assert json.loads(user("lock", "--check", "--json").out)["findings"] == []
