"""outdated: which packages have newer releases, and what holds each back."""

import pytest

from tests.support.packages import NEWEST_RELEASE, later_release
from tests.support.scenarios import scenario
from tests.support.user import MANIFEST


def newer_in(user, *arguments):
    return {each["name"]: each for each in user("outdated", "--json", *arguments).json["packages"]}


def holder(newer):
    assert newer["status"] == "held-back"
    return newer["held_by"]["kind"], newer["held_by"]["holders"]


@scenario
def aged(project, registry):
    """A lock for a Pascal GPU, after which each package got a release 2.0. `newer` is what `outdated` answered."""
    registry.add_wheel("strict", "1.0", ["capped<2"])
    registry.add_wheel("shedding", "1.0", ["shed"])
    for name in ("free", "capped", "pinned", "modern", "shed", "partly"):
        registry.add_wheel(name, "1.0")
    registry.add_conda("conda-strict", "1.0", "linux-64", ["conda-capped <2"])
    registry.add_conda("conda-capped", "1.0")
    project.append(MANIFEST, 'pip = ["free", "strict", "pinned<2", "modern", "shedding", "partly<2"]\n')
    project.append(MANIFEST, 'conda = ["tool", "conda-strict", "conda-capped"]\n')
    project("lock", "--gpu", "GTX 1080 Ti", "--driver", "580.65")
    for name in ("free", "capped", "pinned", "shedding", "shed", "partly"):
        registry.add_wheel(name, "2.0")
    registry.add_wheel("partly", "1.5")
    registry.add_wheel("free", "3.0rc1")
    registry.add_wheel("modern", "2.0", python=">=3.99")
    registry.add_wheel("tensorflow", later_release(minors=1))
    registry.add_conda("tool", "2.0")
    registry.add_conda("conda-capped", "2.0")
    before = project.tree()
    project.newer = newer_in(project)
    assert project.tree() == before
    return project


def test_what_an_upgrade_gets_is_available(aged):
    found = {name: (each["status"], each["upgrade"], each["newest"]) for name, each in aged.newer.items()}
    assert found["free"] == found["tool"] == ("available", "2.0", "2.0")
    assert (found["partly"], found["shed"]) == (("held-back", "1.5", "2.0"), ("unneeded", None, "2.0"))
    assert "strict" not in found


@pytest.mark.parametrize(
    ("name", "kind", "holders", "evidence"),
    [
        ("capped", "package", ["strict"], "capped<2"),
        ("conda-capped", "package", ["conda-strict"], "conda-capped <2"),
        ("pinned", "manifest", [], "pinned<2"),
        ("modern", "python", [], ">=3.99"),
        ("nvidia-cudnn-cu12", "gpu", ["gtx-1080-ti"], "no code for the GTX 1080 Ti"),
        ("tensorflow", "catalogue", [], "catalog update"),
    ],
)
def test_what_holds_a_package_back_is_named(aged, name, kind, holders, evidence):
    assert holder(aged.newer[name]) == (kind, holders) and evidence in aged.newer[name]["held_by"]["evidence"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--gpu", "Tesla K80", "--driver", "470.82", "--tf", ">=2.11,!=2.12.*,!=2.13.*,!=2.14.*"], {"gpu", "driver"}),
        (["--with", "wants-older-tf"], {"package"}),
        (["--tf", "2.21"], {"manifest"}),
    ],
    ids=["machine", "package", "manifest"],
)
def test_what_holds_the_framework_back_is_named(user, registry, arguments, expected):
    registry.add_wheel("wants-older-tf", "1.0", ["tensorflow<2.22"])
    user("lock", "--python", "3.10", *arguments)
    framework = newer_in(user)["tensorflow"]
    kind, holders = holder(framework)
    assert framework["newest"] == NEWEST_RELEASE and kind in expected
    assert holders == {"package": ["wants-older-tf"], "manifest": []}.get(kind, ["k80"])


@pytest.mark.slow
def test_a_cpu_target_is_held_by_what_holds_the_gpu_target_that_it_follows(user, registry):
    for release in ("2.11.0", "2.11.1"):
        registry.add_wheel("tensorflow-cpu", release, ["numpy>=1.20", "six"])
    user("lock", "--python", "3.10", "--gpu", "Tesla K80", "--driver", "470.82", "--tf", "!=2.12.*,!=2.13.*,!=2.14.*")
    user("lock", "--gpu", "none")
    registry.add_wheel("six", "2.0")
    newer = newer_in(user, "--target", "cpu")
    assert holder(newer["tensorflow-cpu"])[1] == ["k80"] and newer["six"]["status"] == "available"


@pytest.mark.slow
def test_a_stale_lock_is_not_compared(locked):
    locked.append(MANIFEST, 'pip = ["pandas"]\n')
    assert locked("outdated", "--json", status=1).code == "lock-stale"
