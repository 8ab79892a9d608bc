"""The packaged sections of PyTorch and JAX are whole, and the libraries that they ask for are there."""

import re

import pytest

from envbuilder.cuda.packages import is_library_wheel
from envbuilder.model.specifiers import bound_of, satisfies
from envbuilder.model.stack import PartialStack
from envbuilder.model.versions import numbers
from tools.minors import last_patches

OTHERS = ["torch", "jax"]


def on_pypi(catalog, framework, platform="linux-64"):
    return [build for build in catalog.of(framework).builds if build.platform == platform and not build.variant]


def test_every_minor_of_torch_is_there_and_its_last_patch_was_scanned(catalog):
    last_patches = {build.minor: build for build in reversed(on_pypi(catalog, "torch"))}
    newest = max(last_patches)[1]
    assert set(last_patches) == {(1, n) for n in range(7, 14)} | {(2, n) for n in range(newest + 1)}
    assert [build.version for build in last_patches.values() if build.inherits] == []


@pytest.mark.parametrize("framework", OTHERS)
def test_every_build_has_what_the_rules_need(catalog, framework):
    section = catalog.of(framework)
    for build in section.builds:
        assert build.code.sass and len(build.cuda) == 2 and len(build.cudnn) >= 3 and build.pythons_of(build.version)
        assert build.variant or re.search(r"sha256 [\da-f]{64}", build.origin)
        assert section.date_of(build.version) < section.date
    releases = [numbers(build.version) for build in section.builds]
    assert releases == sorted(releases, reverse=True)


@pytest.mark.parametrize("framework", OTHERS)
def test_each_library_that_a_build_asks_for_was_scanned_for_its_platform(catalog, framework):
    builds = catalog.of(framework).builds
    asked = {(build.platform, bound_of(each)) for build in builds for each in build.requires if is_library_wheel(each)}
    missing = [
        (platform, bound)
        for platform, bound in asked
        if not any(
            (each.platform, each.package) == (platform, bound.name) and satisfies(each.version, bound.specifier)
            for each in catalog.libraries
        )
    ]
    assert asked and missing == []


def test_the_cublas_that_a_torch_pins_is_of_that_torchs_cuda(catalog):
    cuda_of = {f"{each.package}=={each.version}": each.cuda for each in catalog.libraries if each.kind == "cublas"}
    pairs = {
        (build.cuda, cuda_of[pin]) for build in on_pypi(catalog, "torch") for pin in build.requires if pin in cuda_of
    }
    assert {(11, 7), (13, 0), (13, 2)} <= {own for own, _ in pairs}
    assert [pair for pair in pairs if pair[0] != pair[1]] == []


@pytest.mark.parametrize(
    ("version", "sass"),
    [("1.12.1", "37 50 60 70"), ("2.0.1", "37 50 60 70 75 80 86"), ("2.8.0", "70 75 80 86 90 100 120")],
)
def test_a_torch_has_the_code_that_it_reports_itself(catalog, version, sass):
    (build,) = [build for build in on_pypi(catalog, "torch") if build.version == version]
    assert " ".join(build.code.sass) == sass


def test_a_documented_build_asks_for_nothing_of_its_twins_cuda(catalog):
    by_platform = {build.platform: build for build in catalog.of("torch").builds if build.version == "2.14.1+cu126"}
    of_cuda = {
        platform: [each for each in build.requires if re.match("nvidia|cuda|triton", each)]
        for platform, build in by_platform.items()
    }
    assert of_cuda["win-64"] == []
    assert [bound_of(each).name for each in of_cuda["linux-64"]] == ["triton", "nvidia-cudnn-cu12"]


@pytest.mark.parametrize("package", ["torchvision", "torchaudio"])
def test_each_torch_has_one_pairing_with(catalog, package):
    pairings = [each for each in catalog.of("torch").pairings if each.package == package]
    for build in on_pypi(catalog, "torch"):
        stack = PartialStack.of("torch", build.version)
        assert len([each for each in pairings if each.is_about(stack)]) == 1, build.version


def test_a_documented_build_has_the_pythons_of_its_own_platform(cli):
    builds = cli("catalog", "show", "--framework", "torch", "2.5+cu124", "--json").json["torch"]
    newest = {(each["version"], each["platform"]): each["python"][-1] for each in builds}
    assert (newest["2.5.1+cu124", "linux-64"], newest["2.5.1+cu124", "win-64"]) == ("3.13", "3.12")
    assert {version for version, _ in newest} == {"2.5.0+cu124", "2.5.1+cu124"}


@pytest.mark.parametrize("framework", OTHERS)
def test_each_minor_was_installed_and_run_with_its_default_python(catalog, framework):
    passed = {
        (stack.version, stack.python) for stack, run in catalog.of(framework).runs.items() if run.status == "passed"
    }
    releases = last_patches(catalog, framework)
    assert [release.version for release in releases if (release.version, release.python) not in passed] == []


@pytest.mark.parametrize(("version", "cuda"), [("0.4.35", "12.8"), ("0.4.36", "12.9")])
def test_a_side_pin_on_cublas_chooses_the_cuda_of_its_release_only(cli, version, cuda):
    assert cli("plan", "--jax", version, "--gpu", "A100", "--os", "linux", "--json").pins["cuda"] == cuda
