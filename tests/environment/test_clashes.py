"""Packages that own the same files are found when locking and installing, and the same one always wins."""

import re

import pytest

from envbuilder.locking import content
from tests.support.archives import wheel
from tests.support.registry import PYTHON
from tests.support.scenarios import scenario
from tests.support.user import LOCK, MANIFEST

SITE = f"lib/python{PYTHON}/site-packages"


def add_opencvs(registry):
    for name, kind in (("opencv-python", "windows"), ("opencv-python-headless", "headless")):
        files = {"cv2/__init__.py": "from cv2.core import *", "cv2/core.py": f"KIND = {kind!r}", f"cv2/{kind}/a.py": ""}
        registry.add_wheel(name, "4.10", content=files)
        registry.add_wheel(f"wants-{kind}", "1.0", [name])


def ask_for(user, pip=(), conda=()):
    user.append(MANIFEST, f"pip = {list(pip)}\nconda = {list(conda)}\n")


@scenario
def two_opencvs(project, registry):
    """The user names OpenCV, and another package brings its headless twin."""
    add_opencvs(registry)
    ask_for(project, ["opencv-python", "wants-headless"])
    return project.create()


def test_known_rivals_install_with_one_warning_that_says_who_brings_them(two_opencvs):
    assert two_opencvs.codes("warning").count("files-shared") == 1
    evidence = two_opencvs.finding("files-shared")["evidence"]
    assert "cv2/core.py" in evidence[0] and "opencv-python-headless comes with wants-headless" in evidence


def test_the_named_rival_wins_and_nothing_of_the_other_is_left_in_its_folder(two_opencvs, user):
    assert user.python("import cv2; print(cv2.KIND)") == "windows"
    assert sorted(path.name for path in (user.site_packages() / "cv2").iterdir()) == [
        "__init__.py",
        "core.py",
        "windows",
    ]


@pytest.mark.slow
def test_the_settled_build_has_not_drifted(two_opencvs, user):
    again = user.install()
    assert not again.changed and "files-shared" not in again.codes()


@pytest.mark.slow
def test_doctor_says_whose_copy_a_build_of_ours_has_and_keeps_pip_out_of_it(two_opencvs, user):
    found = user("doctor", "--env", "tf-gpu", "--json", status=None).finding("files-shared")
    assert found["evidence"][0].endswith("that of opencv-python 4.10") and "envbuilder drop" in found["fix"]


@pytest.mark.slow
def test_of_rivals_that_nobody_named_the_same_wins_every_time(project, registry):
    add_opencvs(registry)
    ask_for(project, ["wants-windows", "wants-headless"])
    assert "opencv-python-headless's are used" in project("lock", "--json").finding("files-shared")["message"]
    for _ in range(5):
        project.install("--rebuild")
        assert project.python("import cv2; print(cv2.KIND)") == "headless"


@scenario
def strangers(project, registry):
    """Packages that no data knows: two wheels, a wheel and conda's, and two of conda's; and some harmless ones."""
    careless = ("README.md", "LICENSE", "tests/test_all.py", "space/__init__.py")
    for name in ("left", "right"):
        registry.add_wheel(name, "1.0", content={"both.py": f"WHO = {name!r}"})
        registry.add_wheel(f"calm-{name}", "1.0", content=dict.fromkeys(careless, f"# {name}") | {"same.py": "pass"})
        registry.add_conda(f"lib{name}", "1.0", content={"lib/libboth.so": name})
    registry.add_conda("painter", "1.0", content={f"{SITE}/paint.py": "WHO = 'conda'"})
    registry.add_wheel("brush", "1.0", content={"paint.py": "WHO = 'pip'"})
    registry.add_wheel("wants-left", "1.0", ["left"])
    ask_for(project, ["wants-left", "right", "calm-left", "calm-right", "brush"], ["painter", "libleft", "libright"])
    return project.create()


@pytest.mark.slow
def test_unknown_clashes_are_found_in_the_lists_of_both_managers(strangers):
    pairs = [
        re.findall(r"(\S+) 1\.0", item["message"]) for item in strangers.findings if item["code"] == "files-shared"
    ]
    assert pairs == [["brush", "painter"], ["right", "left"], ["libleft", "libright"]]


@pytest.mark.slow
def test_what_is_said_of_the_files_on_disk_is_true(strangers, user):
    library = (user.prefix() / "lib/libboth.so").read_text()
    holders = [
        item["evidence"][0].split("that of ")[1] for item in strangers.findings if item["code"] == "files-shared"
    ]
    assert holders == ["brush 1.0", "right 1.0", f"lib{library} 1.0 (conda)"]
    assert user.python("import both, paint; print(both.WHO, paint.WHO)") == "right pip"


@pytest.mark.slow
def test_a_source_package_can_win_and_a_local_one_always_does(project, registry):
    registry.add_source("built", "1.0")
    registry.add_wheel("another", "1.0", content={"built.py": "__version__ = 'other'", "own.py": "WHO = 'other'"})
    registry.add_wheel("wants-another", "1.0", ["another"])
    filename, data = wheel("own", "1.0", content={"own.py": "WHO = 'own'"})
    project.write(filename, data)
    ask_for(project, ["built", "wants-another", f"./{filename}"])
    messages = [item["message"] for item in project.create().findings if item["code"] == "files-shared"]
    assert [message.rpartition("; ")[2] for message in messages] == ["built's are used", "own's are used"]
    assert project.python("import built, own; print(built.__version__, own.WHO)") == "1.0 own"


def add_two_cudas(registry, part):
    for major in (12, 13):
        registry.add_wheel(f"nvidia-{part}-cu{major}", "3.0", content={f"nvidia/{part}/lib/lib.so": f"for {major}"})
        registry.add_wheel(f"wants-{major}", "1.0", [f"nvidia-{part}-cu{major}"])


def test_two_cudas_that_are_known_to_clash_are_not_locked(project, registry):
    add_two_cudas(registry, "nvshmem")
    ask_for(project, ["wants-12", "wants-13"])
    refused = project("lock", "--json", "--gpu", "none", status=1)
    assert refused.code == "files-clash" and not (project.project / "locks").exists()
    assert "nvidia-nvshmem-cu13 comes with wants-13" in refused.finding("cuda-files-shared")["evidence"]


@scenario
def unknown_cudas(project, registry):
    """A lock with two majors of a part of CUDA that no data knows."""
    add_two_cudas(registry, "novel")
    ask_for(project, ["wants-12", "wants-13"])
    project("lock")
    return project


def test_two_cudas_in_one_place_are_never_published(unknown_cudas):
    refused = unknown_cudas.install(status=1)
    assert refused.code == "files-clash" and refused.codes("error") == ["cuda-files-shared"]
    assert unknown_cudas.builds() == []


@pytest.mark.parametrize("way", ["earlier lock", pytest.param("--force", marks=pytest.mark.slow)])
def test_they_can_be_installed_with_a_warning_and_the_stacks_cuda_wins(unknown_cudas, way):
    if way == "earlier lock":  # release 1 wrote no pins
        _, _, body = unknown_cudas.read(LOCK).partition("\nversion:")
        unknown_cudas.write(LOCK, content.stamp("version:" + body.replace("envbuilder.pinned", "envbuilder.unused")))
    installed = unknown_cudas.install(*[way] * way.startswith("--"))
    assert "cuda-files-shared" in installed.codes("warning")
    assert (unknown_cudas.site_packages() / "nvidia/novel/lib/lib.so").read_text() == "for 12"


@pytest.mark.slow
def test_nvidias_wheel_for_a_cuda_wins_over_its_base(project, registry):
    for part in ("base", "cu13"):
        registry.add_wheel(f"nvidia-dsl-libs-{part}", "4.4", content={"dsl/runtime.so": part, f"dsl/{part}.py": ""})
    ask_for(project, ["nvidia-dsl-libs-base", "nvidia-dsl-libs-cu13"])
    project("lock")
    assert project.install().finding("files-shared")["severity"] == "warning"
    folder = project.site_packages() / "dsl"
    assert (folder / "runtime.so").read_text() == "cu13" and (folder / "base.py").exists()
