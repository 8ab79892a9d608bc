"""The public projects beside this checkout are imported, and locked for a T4 with the real registries."""

import json
import shutil

import pytest

from envbuilder.frameworks.jax.names import cuda_major_of_plugin
from envbuilder.locking.lockfile import Lock
from envbuilder.model.kinds import FRAMEWORKS
from envbuilder.model.specifiers import normalise, satisfies
from envbuilder.model.versions import numbers
from tests.support.projects import commit
from tests.support.user import LOCK, SHARED

pytestmark = pytest.mark.real

FOLDER = SHARED / "cases" / "projects"
CASES = json.loads((FOLDER / "expected.json").read_text()) if FOLDER.is_dir() else {}
MACHINE = ("--gpu", "T4", "--driver", "535.104.05", "--os", "linux")


@pytest.fixture
def importer(from_wheel, name):
    """A user who has imported the case, with its file committed on the day of its last change."""
    user, case = from_wheel(f"case-{name}"), CASES[name]
    shutil.copyfile(FOLDER / name / case["file"], user.project / case["file"])
    if case["last_changed"]:
        commit(user.project, case["last_changed"], case["file"])
    user("init", "--from", ".", *MACHINE, *(("--as-of", case["as_of"]) if "as_of" in case else ()))
    return user


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "refused" not in case])
def test_a_project_is_locked_with_its_own_versions(importer, name):
    importer("lock")
    case, lock = CASES[name], Lock(importer.read(LOCK), importer.project / LOCK)
    versions = {normalise(package.name): package.version for package in lock.packages}
    versions |= lock.stack.versions
    stated = {key: case[key] for key in (*FRAMEWORKS, "python") if key in case}
    assert {key for key in stated if key in versions} == {key for key in stated if stated[key]}
    assert "jax" not in case or any(map(cuda_major_of_plugin, versions))
    expected = case.get("keeps", {}) | {key: version for key, version in stated.items() if version not in (None, "any")}
    assert {key: versions[key] for key in expected if not satisfies(versions[key], f"=={expected[key]}.*")} == {}
    if "tensorflow_between" in case:
        oldest, newest = map(numbers, case["tensorflow_between"])
        assert oldest <= numbers(lock.stack.tensorflow)[:2] <= newest


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "refused" in case])
def test_a_project_that_is_too_old_is_refused_with_the_nearest_release(importer, name):
    refused = importer("lock", "--json", status=1)
    assert refused.code == "no-stack" and "--tf 1.13" in refused.text


def test_the_way_out_for_an_old_jax_beside_tensorflow_locks_with_its_jaxlib(from_wheel):
    user = from_wheel("old-jax")
    user.write("requirements.txt", "tensorflow==2.12.0\njax==0.4.13\n")
    user("init", "--from", ".", *MACHINE, "--jax", "0.4.13+cpu")
    user("lock")
    locked = {package.name: package.version for package in Lock(user.read(LOCK), user.project / LOCK).packages}
    assert (locked["jax"], locked["jaxlib"]) == ("0.4.13", "0.4.13")
