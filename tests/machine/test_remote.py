"""--via: detection through any command prefix."""

import shutil

import pytest

from tests.support.marks import first_by_default

PREFIXES = {
    "noisy": "sh -c 'echo Welcome; echo loading modules >&2; \"$@\"; echo bye' -",
    "parsing again, as ssh does": "sh -c 'eval \"$*\"' -",
    "without input, as kubectl exec is": "sh -c '\"$@\" </dev/null' -",
}
ON_A_K80 = "env SIM_GPUS='Tesla K80:3.7:11441' SIM_DRIVER=470.82.01 SIM_CUDA=11040"


@pytest.mark.parametrize("kind", first_by_default(1, PREFIXES))
def test_the_machine_behind_a_prefix_is_read(detect, kind):
    found = detect({}, "--via", f"{ON_A_K80} {PREFIXES[kind]}").json
    assert (found["driver"], found["gpus"][0]["compute_capability"], found["findings"]) == ("470.82.01", "3.7", [])


def test_nvidia_smi_is_enough_where_there_is_no_python(detect, old_smi):
    for tool in ("sh", "uname", "getconf", "timeout"):
        (old_smi / tool).symlink_to(shutil.which(tool))
    found = detect({}, "--via", f"env PATH={old_smi}").json
    assert (found["driver"], found["max_cuda"], found["arch"]) == ("470.82.01", "11.4", "x86_64")
    assert found["gpus"][0]["compute_capability"] == "3.7"


@pytest.mark.parametrize(
    ("prefix", "status", "code", "named"),
    [
        ("false", 1, "machine-unreachable", "status 1"),
        ("no-such-tool", 1, "machine-unreachable", "no-such-tool"),
        ("'", 2, "bad-input", "--via"),
    ],
)
def test_a_prefix_that_fails_is_named(detect, prefix, status, code, named):
    failed = detect({}, "--via", prefix, status=status)
    assert failed.code == code and named in failed.json["error"]
