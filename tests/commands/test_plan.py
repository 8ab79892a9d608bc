"""plan: machines that must come out right, and what constraints do to them."""

import functools

import pytest

from tests.support.packages import NEWEST_RELEASE
from tests.support.result import run_here


@functools.cache
def plan(gpu, driver, system, *more, status=0):
    return run_here("plan", "--json", "--gpu", gpu, "--driver", driver, "--os", system, *more, status=status)


@pytest.mark.parametrize(
    ("gpu", "driver", "system", "tensorflow", "cuda", "cudnn", "verdict"),
    [
        ("RTX 2070", "417.35", "windows", "2.0.4", "10.0", "7.6.5.32", "ok"),
        ("GTX 1650", "461.72", "windows", "2.10.1", "11.2", "8.1.0.77", "ok"),
        ("RTX 3060", "471.41", "windows", "2.10.1", "11.2", "8.1.0.77", "ok"),
        ("Tesla K80", "470.82", "linux", "2.11.1", "11.2", "8.1.0.77", "ok"),
        ("GTX 1080 Ti", "580.65", "linux", NEWEST_RELEASE, "12.9", "9.10.2.21", "ok"),
        ("H100", "580.159", "linux", NEWEST_RELEASE, "12.9", "9.29.0.40", "ok"),
        ("RTX 5090", "575.57", "linux", NEWEST_RELEASE, "12.9", "9.29.0.40", "risky"),
        ("H100", "535.104.05", "linux", "2.16.2", "12.3", "8.9.7.29", "ok"),
        ("RTX 3060", "27.21.14.6172", "wsl", "2.14.1", "11.8", "8.9.7.29", "ok"),
    ],
)
def test_a_machine_gets_its_stack(gpu, driver, system, tensorflow, cuda, cudnn, verdict):
    result = plan(gpu, driver, system)
    assert [result.pins[key] for key in ("tensorflow", "cuda", "cudnn")] == [tensorflow, cuda, cudnn]
    assert result.json["verdict"] == verdict


@pytest.mark.parametrize(
    ("gpu", "driver", "system", "code", "named"),
    [
        ("RTX 2070", "417.35", "windows", "newer-driver-gives-more", "2.10.1"),
        ("GTX 1650", "461.72", "windows", "wsl-gives-more", "WSL2"),
        ("RTX 3060", "471.41", "windows", "wsl-gives-more", "WSL2"),
        ("GTX 1080 Ti", "580.65", "linux", "driver-cuda-above-gpu", "12.9"),
        ("RTX 5090", "575.57", "linux", "conda-alternative", "2.19.1"),
        ("H100", "535.104.05", "linux", "newer-driver-gives-more", "555.42.02"),
        ("RTX 3060", "27.21.14.6172", "wsl", "newer-driver-gives-more", "531.14"),
    ],
)
def test_a_machine_is_told_what_holds_it_back(gpu, driver, system, code, named):
    told = plan(gpu, driver, system).finding(code)
    assert named in told["message"] + told["fix"]


def test_a_cuda_8_driver_gets_no_stack():
    result = plan("GTX 960M", "376.51", "windows", status=1)
    assert (result.pins, result.causes[0]) == (None, "driver-too-old")


def test_a_cuda_8_driver_is_told_which_driver_gives_which_release():
    advice = plan("GTX 960M", "376.51", "windows", status=1).advice
    assert "452.39" in advice and "2.10.1" in advice


@pytest.mark.parametrize("release", ["2.16", "2.17", "2.18", "2.19", "2.20"])
def test_hopper_only_ptx_never_goes_to_blackwell(release):
    assert plan("RTX 5090", "575.57", "linux", "--tf", release, "--source", "pypi", status=1).causes[0] == "gpu-too-new"


def test_a_gpu_that_windows_cannot_serve_is_sent_to_wsl():
    assert "wsl --install" in plan("RTX 5090", "576.88", "windows", status=1).findings[0]["fix"]


def test_why_says_which_driver_would_unlock_which_release():
    unlock = plan("T4", "470.82", "linux", "--why").json["rejected"][0]["unlock"]
    assert "530.30.02" in unlock and NEWEST_RELEASE in unlock


def test_why_shows_that_to_a_person_too(cli):
    said = cli("plan", "--gpu", "T4", "--driver", "470.82", "--why").said
    assert plan("T4", "470.82", "linux", "--why").json["rejected"][0]["unlock"] in said


def test_two_generations_in_one_machine_get_a_cudnn_for_both():
    assert plan("V100", "580.65", "linux", "--gpu", "H100").pins["cudnn"] == "9.10.2.21"


def test_generations_too_far_apart_are_told_how_to_use_one(cli):
    assert "CUDA_VISIBLE_DEVICES=1" in cli("plan", "--json", "--gpu", "K80", "--gpu", "RTX 5090", status=1).advice


@pytest.mark.parametrize(
    ("option", "value", "key", "pin"),
    [
        ("--python", "3.8", "tensorflow", "2.13.1"),
        ("--tf", ">=2.15,<2.18", "tensorflow", "2.17.1"),
        ("--tf", "2.10.0", "tensorflow", "2.10.0"),
        ("--with", "numpy<1.24", "tensorflow", "2.17.1"),
        ("--with", "keras==2.15.*", "tensorflow", "2.15.1"),
        ("--source", "conda", "tensorflow", "2.14.0"),
        ("--tf", "2.10", "cudnn", "8.9.7.29"),  # as right as 8.1, and it unpacks several times faster
    ],
)
def test_a_constraint_steers_the_stack(option, value, key, pin):
    assert plan("T4", "550.54.14", "linux", option, value).pins[key] == pin


def test_condas_build_gets_a_cudnn_that_its_package_allows():
    assert plan("K80", "470.82", "linux", "--source", "conda").pins["cudnn"] == "8.2.1.32"


@pytest.mark.parametrize(
    ("package", "tensorflow", "python"),
    [
        ("six==1.17.0.post1", NEWEST_RELEASE, "3.13"),
        ("six===1.17.0", NEWEST_RELEASE, "3.13"),
        ("keras==2.15.*; sys_platform == 'linux'", "2.15.1", "3.11"),
        ("keras==2.15.*; sys_platform == 'win32'", NEWEST_RELEASE, "3.13"),
        ("numpy<1.24", "2.17.1", "3.11"),  # on 3.12 that release needs NumPy 1.26
    ],
)
def test_a_package_is_read_for_the_target(cli, package, tensorflow, python):
    pins = cli("plan", "--gpu", "T4", "--driver", "580.65", "--with", package, "--json").pins
    assert (pins["tensorflow"], pins["python"]) == (tensorflow, python)
