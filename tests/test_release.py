"""What a release stored still opens, and what it offered is still there. tests/support/release.py made the data."""

import json
import shutil
import subprocess
import sys

import pytest

from envbuilder.locking.lockset import inputs_hash
from envbuilder.project.manifest import find_manifest
from tests.support import registry as registries
from tests.support import release
from tests.support.release import RELEASE_1, read_lines
from tests.support.simulator import AMPERE
from tests.support.user import User, clean_variables

INSTALLED = "import pandas, six; print('whole')"


@pytest.fixture
def stored(tmp_path, standard_packages):
    """A user of the home and the projects that release 1 left, in the project `verified`."""
    if registries.PYTHON != release.PYTHON:
        pytest.skip(f"the frozen environments are for Python {release.PYTHON}")
    registry, root = release.packages(standard_packages, tmp_path).start(), tmp_path / "root"
    user = User(root, clean_variables() | release.VARIABLES | registry.variables())
    release.thaw(RELEASE_1, root)
    user.project, user.root, user.registry = root / "verified", root, registry
    # The cache is not frozen. The bundle holds the very files that the locks name, whatever compiler is here.
    user.fill_cache = lambda: user("install", "spare", "--bundle", RELEASE_1 / "bundle.zip", "--no-verify", cwd=root)
    yield user
    registry.stop()


def lost_fields(then, now, path=""):
    """The fields of `then` that `now` lacks, or holds with another type."""
    if then is None or now is None:
        return [] if then is None else [path]
    if type(then) is not type(now):
        return [path]
    if isinstance(then, dict):
        missing = [f"{path}.{key}" for key in then if key not in now]
        return missing + [lost for k in then if k in now for lost in lost_fields(then[k], now[k], f"{path}.{k}")]
    if isinstance(then, list) and then:
        # A list may grow and change its order, so each kind of item needs only one counterpart.
        per_item = (
            min((lost_fields(item, new, f"{path}[]") for new in now), key=len, default=[path]) for item in then[:3]
        )
        return [lost for losses in per_item for lost in losses]
    return []


def test_a_lost_field_is_seen():
    then = {"a": [{"b": 1, "c": "x"}], "d": None, "e": [1]}
    assert lost_fields(then, then | {"d": 1, "f": 2}) == []
    assert lost_fields(then, {"a": [{"b": "1"}], "e": []}) == [".d", ".a[].c", ".a[].b", ".e"]


def test_no_command_flag_or_api_parameter_is_lost():
    then = json.loads((RELEASE_1 / "interface.json").read_text())
    now = json.loads(subprocess.check_output([sys.executable, "-c", release.DESCRIBE_INTERFACE]))
    assert {name: set(flags) - set(now["flags"][name]) for name, flags in then["flags"].items()} == {
        name: set() for name in then["flags"]
    }
    for name, parameters in then["api"].items():
        positional = [parameter for parameter in parameters if "positional" in parameter]
        assert now["api"][name][: len(positional)] == positional
        assert set(parameters) <= set(now["api"][name])


def test_no_code_is_lost_or_given_another_cause(cli):
    (then,) = (row["json"] for row in read_lines(RELEASE_1 / "commands.jsonl") if row["arguments"] == ["explain"])
    now = cli("explain", "--json").json["codes"]
    assert {code: now[code]["cause"] for code in then["codes"]} == {c: e["cause"] for c, e in then["codes"].items()}


def test_every_command_keeps_its_status_and_fields(stored, driver):
    stored.fill_cache()
    for row in read_lines(RELEASE_1 / "commands.jsonl"):
        result = stored(*row["arguments"], "--json", env=driver | AMPERE, status=row["status"])
        assert lost_fields(row["json"], result.json) == [], row["arguments"]
        for field in ("pins", "verdict", "gpu_verified"):
            assert result.json.get(field) == row["json"].get(field) or field not in row["json"], row["arguments"]


@pytest.mark.parametrize("system", release.DRIVERS)
def test_plans_are_the_same(cli, system):
    rows = [row for row in read_lines(RELEASE_1 / "plans.jsonl") if row["arguments"][-1] == system]
    assert len(rows) == len(release.GPUS) * len(release.DRIVERS[system])
    for row in rows:
        then, now = row["json"], cli(*row["arguments"], "--json", status=row["status"])
        assert lost_fields(then, now.json) == [], row["arguments"]
        assert [now.json[key] for key in ("pins", "source", "verdict")] == [
            then[k] for k in ("pins", "source", "verdict")
        ]
        assert {item["code"] for item in then["findings"]} <= set(now.codes()), row["arguments"]


@pytest.mark.parametrize("row", read_lines(RELEASE_1 / "inputs.jsonl"), ids=release.INPUTS)
def test_the_same_inputs_have_the_same_hash(tmp_path, row):
    manifest = find_manifest(release.write_files(tmp_path, row["files"]))
    assert inputs_hash(manifest.spec("tf-gpu"), manifest.root) == row["hash"]


def test_a_stored_catalogue_opens(cli, tmp_path):
    (tmp_path / "own-home").mkdir()
    shutil.copy(RELEASE_1 / "catalog.json", tmp_path / "own-home")
    (build,) = cli("catalog", "show", "2.99", "--json").json["tensorflow"]
    assert (build["sass"], build["cuda"], build["grade"]) == (["60", "70", "80", "90"], "12.5", "scanned")


def test_a_stored_bundle_installs_and_verifies(stored, driver):
    result = stored("install", "--bundle", RELEASE_1 / "bundle.zip", "--json", cwd=stored.root, env=driver | AMPERE)
    assert (result.json["gpu_verified"], stored.registry.requests) == (True, [])
    assert stored.python(INSTALLED, cwd=stored.root) == "whole"


@pytest.mark.parametrize("project", release.PROJECTS)
def test_a_stored_environment_runs_and_is_not_rebuilt(stored, project):
    stored.project = stored.root / project
    prefix = stored.python("import six, sys; print(sys.prefix)")
    next(stored.prefix().glob("lib/*/site-packages/nvidia")).joinpath("__pycache__").mkdir()
    stored("lock", "--check")
    stored("install", "--no-verify")
    stored("clean")
    after = stored("run", "--", "python", "-c", "import six, sys; print(sys.prefix)")
    assert (after.out.strip(), after.err, stored.registry.requests) == (prefix, "", [])


def test_stored_builds_are_listed_cleaned_and_removed(stored):
    def builds():
        return sorted(path.name for path in stored.root.rglob("g[0-9]"))

    rows = stored("list", "--json").json["environments"]
    assert [row["status"] for row in rows if row["project"].endswith("retried")] == ["verified", "failed"]
    assert (len(rows), builds()) == (4, ["g1", "g1", "g1", "g2", "g2"])
    stored("clean")
    assert builds() == ["g1", "g1", "g2"]
    for project in release.PROJECTS:
        stored("remove", cwd=stored.root / project)
    assert (builds(), list(stored.store.glob("envs/*")), list(stored.root.glob("placed/*env"))) == ([], [], [])


def test_a_stored_failed_build_is_published_with_its_locks_when_it_passes(stored, driver):
    stored.project = stored.root / "retried"
    assert stored("verify", "--json", env=driver | AMPERE).json["gpu_verified"] is True
    assert "pandas" in stored.read("envbuilder.toml")
    stored("lock", "--check")
    assert stored.python(INSTALLED) == "whole"


def test_a_stored_claim_of_a_gpu_is_verified_again(stored, driver):
    prefix = stored.prefix()
    assert not any(row["gpu_verified"] for row in stored.environments(env=driver | AMPERE))
    stored("install", "--require-gpu", status=3)
    result = stored("install", "--require-gpu", "--json", env=driver | AMPERE).json
    assert (bool(result["log"]), result["changed"], stored.prefix()) == (True, False, prefix)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda site: (site / "six.py").write_text("__version__ = '6.66'\n"), "six was changed"),
        (lambda site: (site / "six.py").unlink(), "six was changed"),
        (lambda site: shutil.rmtree(site / "six-1.16.dist-info"), "six 1.16 was removed"),
        (lambda site: (site / "sitecustomize.py").touch(), "sitecustomize.py was added"),
        (lambda site: (site / "tqdm-4.0.dist-info").mkdir(), "tqdm 4.0 was added"),
    ],
)
def test_a_change_by_hand_in_a_stored_build_is_found(stored, change, said):
    change(next(stored.prefix().glob("lib/*/site-packages")))
    assert said in stored("run", "--", "true").err


@pytest.mark.parametrize("project", ["verified", "placed"])
def test_a_copy_of_a_stored_home_leaves_the_original_alone(stored, project):
    subprocess.run(["cp", "-a", stored.store, stored.root / "copy"], check=True)
    stored.project = stored.root / project
    stored("remove", env={"ENVBUILDER_HOME": str(stored.root / "copy")})
    assert stored.python("import six; print('whole')") == "whole"
