"""install: exactly the committed lock, or a refusal."""

import shutil
from unittest import mock

import pytest
import yaml

from tests.support.packages import NEWEST_RELEASE
from tests.support.registry import PYTHON
from tests.support.scenarios import scenario
from tests.support.simulator import AMPERE, K80, PASCAL, V100
from tests.support.user import LOCK, MANIFEST


@scenario
def for_hopper(user):
    """A fresh checkout of a project that someone locked for an H100."""
    user("lock", "--python", PYTHON, "--gpu", "H100", "--driver", "580.159")
    shutil.rmtree(user.store)
    return user


@pytest.mark.parametrize("command", ["create", "install"])
def test_a_lock_that_cannot_run_here_is_refused_before_any_download(for_hopper, driver, command):
    refused = for_hopper(command, "--json", env=driver | PASCAL, status=1)
    assert (refused.codes("error"), refused.requests) == (["cudnn-gpu-too-old", "lock-unsuited"], [])
    assert "envbuilder create tf-gpu --add-target" in refused.said


def test_a_lock_that_can_run_here_wins(for_hopper, driver):
    committed = for_hopper.tree()
    assert for_hopper.create(env=driver | AMPERE).pins["cudnn"] == "9.29.0.40"
    assert for_hopper.tree() == committed | {".gitignore": mock.ANY}


def test_force_installs_a_lock_that_cannot_run_here(for_hopper, driver):
    assert for_hopper.install("--force", env=driver | PASCAL).pins["cudnn"] == "9.29.0.40"


def test_adding_this_machine_as_a_target_makes_the_lock_suit_it(for_hopper, driver):
    assert for_hopper.create("--add-target", env=driver | PASCAL).pins["cudnn"] == "9.10.2.21"


def test_a_stale_lock_is_refused(locked):
    locked.append(MANIFEST, 'pip = ["pandas"]\n')
    refused = locked.install(status=1)
    assert (refused.code, refused.requests) == ("lock-stale", [])


def test_a_lock_for_another_system_is_refused(user):
    user("lock", "--gpu", "RTX 3060", "--driver", "27.21.14.6172")
    refused = user.install(status=1)
    assert refused.code == "lock-unsuited" and "win-64" in refused.finding("lock-unsuited")["message"]


@pytest.mark.parametrize(
    ("machine", "wanted", "unwanted"),
    [(K80, "cudatoolkit", "3.13"), (V100, "3.13", "cudatoolkit")],
    ids=["k80", "v100"],
)
def test_a_node_downloads_only_its_own_lock(for_a_cluster, registry, driver, machine, wanted, unwanted):
    for_a_cluster.install(env=driver | machine)
    assert registry.downloads(wanted) and not registry.downloads(unwanted)


@scenario
def with_a_stock_lock(locked):
    """A project with only a lock such as stock conda-lock writes."""
    document = yaml.safe_load(locked.read(LOCK))
    del document["metadata"]["custom_metadata"]
    shutil.rmtree(locked.project / "locks")
    locked.write("theirs-lock.yml", yaml.safe_dump(document))
    return locked


def test_a_lock_from_stock_conda_lock_installs(with_a_stock_lock):
    assert with_a_stock_lock.install("--lock", "theirs-lock.yml").pins["python"] == PYTHON


def test_a_lock_from_stock_conda_lock_can_be_judged_first(with_a_stock_lock):
    judged = with_a_stock_lock("check", "theirs-lock.yml", "--gpu", "K80", "--json", status=1)
    assert judged.pins["tensorflow"] == NEWEST_RELEASE


def test_offline_says_when_the_cache_lacks_something(locked):
    refused = locked.install("--offline", status=1)
    assert (refused.code, refused.requests) == ("not-in-cache", [])


def test_offline_rebuilds_from_the_cache_alone(installed):
    rebuilt = installed.install("--offline", "--rebuild")
    assert (rebuilt.changed, rebuilt.requests) == (True, [])


def test_a_stamp_dangles_once_the_project_is_renamed(installed):
    installed.install("--stamp", "stamps/installed")
    assert (installed.project / "stamps/installed").exists()
    installed.rename_project()
    assert not (installed.project / "stamps/installed").exists()
