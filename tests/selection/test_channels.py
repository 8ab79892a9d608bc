"""What is known of conda-forge's builds makes only conda-forge's builds broken."""

import pytest

from envbuilder.model.channels import channel_among
from tests.support.files import write_files

# conda-forge's 2.15.0 has no code for Maxwell.
MAXWELL = ("--gpu", "GTX 970", "--driver", "580.65", "--os", "linux")
BUILD = "cuda120py311h1_0"
LISTED = "# packages in environment at /opt/env:\npython 3.11.5 h1_0\n" + f"tensorflow  2.15.0  {BUILD}"
FILE = f"linux-64/tensorflow-2.15.0-{BUILD}.conda"


def environment(channels, package="tensorflow=2.15.0"):
    return "environment.yml", f"channels: [{channels}]\ndependencies: [{package}]\n"


def explicit(channel):
    return "explicit.txt", f"@EXPLICIT\nhttps://example.org/{channel}/{FILE}\n"


def pixi(channel):
    packages = f"{{linux-64: [{{conda: 'https://example.org/{channel}/{FILE}'}}]}}"
    return "pixi.lock", f"version: 6\nenvironments: {{default: {{packages: {packages}}}}}\npackages: []\n"


def conda_lock(channel):
    package = (
        f"name: tensorflow\n  version: 2.15.0\n  manager: conda\n  platform: linux-64\n  hash: {{md5: {'a' * 32}}}"
    )
    metadata = "metadata:\n  platforms: [linux-64]\n  channels: []\n"
    return (
        "conda-lock.yml",
        f"version: 1\n{metadata}package:\n- {package}\n  url: https://example.org/{channel}/{FILE}\n",
    )


CERTAIN = {
    "its only channel": environment("conda-forge, nodefaults"),
    "named for the package": environment("defaults", "'conda-forge::tensorflow=2.15.0'"),
    "any patch": environment("conda-forge", "tensorflow=2.15"),
    "conda list": ("list.txt", f"{LISTED}  conda-forge\n"),
    "explicit list": explicit("conda-forge"),
    "pixi": pixi("mirror/conda-forge"),
    "conda-lock": conda_lock("conda-forge"),
}
UNCERTAIN = {
    "Anaconda's": environment("defaults"),
    "no channel": environment(""),
    "one of two": environment("conda-forge, defaults"),
    "named for the package": environment("conda-forge", "'nvidia::tensorflow=2.15.0'"),
    "another patch": environment("conda-forge", "tensorflow=2.15.1"),
    "for another CUDA": environment("conda-forge", "tensorflow=2.15.0=cuda118*"),
    "conda list": ("list.txt", f"{LISTED}  pkgs/main\n"),
    "conda list, no channel": ("list.txt", f"{LISTED}\n"),
    "explicit list": explicit("private"),
    "pixi": pixi("private"),
    "conda-lock": conda_lock("pkgs/main"),
}


@pytest.fixture
def check(cli, tmp_path):
    def call(name, text, *options):
        write_files(tmp_path, {name: text})
        return cli("check", name, *(options or MAXWELL), "--json", status=None)

    return call


@pytest.mark.parametrize("case", CERTAIN)
def test_conda_forge_s_own_build_is_broken(check, case):
    assert check(*CERTAIN[case]).codes("error") == ["tensorflow-gpu-too-old"]


@pytest.mark.parametrize("case", UNCERTAIN)
def test_any_other_build_is_risky(check, case):
    checked = check(*UNCERTAIN[case])
    assert checked.json["verdict"] == "risky"
    assert {"tensorflow-gpu-too-old", "not-in-catalog"} <= set(checked.codes("warning"))


def test_another_channel_s_build_is_never_ok(check):
    assert check(*environment("defaults"), "--gpu", "T4", "--os", "linux").json["verdict"] == "unknown"


def test_the_cuda_and_cudnn_of_a_borrowed_build_are_doubts_too(check):
    checked = check(*environment("defaults", "tensorflow=2.18.1"), "--gpu", "K80", "--os", "linux")
    assert checked.codes("error") == [] and {"toolkit-dropped-gpu", "cudnn-gpu-too-old"} <= set(checked.codes())


@pytest.mark.parametrize(
    ("packages", "code"),
    [("tensorflow=2.15.0=mkl_py311h1_0", "cpu-only-build"), ("tensorflow=2.15.0, cudnn=9.11", "cudnn-gpu-too-old")],
)
def test_what_is_wrong_with_any_build_stays_an_error(check, packages, code):
    assert check(*environment("defaults", packages)).codes("error") == [code]


@pytest.mark.parametrize(
    ("text", "severity"),
    [
        (f"{LISTED}  conda-forge", "error"),
        (f"{LISTED}  pkgs/main", "warning"),
        (LISTED, "warning"),
        ("dependencies:\n  - tensorflow=2.15.0", "warning"),
        ("TensorFlow version: 2.15.0\nTensorFlow installed from (source or binary): conda", "warning"),
    ],
)
def test_a_pasted_text_is_judged_likewise(cli, tmp_path, text, severity):
    write_files(
        tmp_path, {"log": f"{text}\nname: GeForce GTX 970, pci bus id: 0000:01:00.0, compute capability: 5.2\n"}
    )
    assert "tensorflow-gpu-too-old" in cli("doctor", "--log", "log", "--json", status=None).codes(severity)


@pytest.mark.parametrize(
    ("name", "channel"),
    [("${ENVBUILDER_CHANNEL_CONDA_FORGE}", "conda-forge"), ("my-conda-forge", "other"), ("", "unknown")],
)
def test_a_channel_is_told_by_its_whole_name(name, channel):
    assert channel_among([name]) == channel
