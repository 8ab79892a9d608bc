"""The packaged catalogue is whole, and what it offers was installed and run."""

import re
import subprocess
import sys

import pytest

from envbuilder.model.versions import numbers
from tests.support.user import ROOT

PLATFORMS = ["linux-64", "win-64"]


def wheels_for(catalog, platform):
    return [build for build in catalog.of("tensorflow").builds if (build.source, build.platform) == ("pypi", platform)]


def test_it_is_no_older_than_the_first_release(catalog):
    assert numbers(catalog.date.replace("-", ".")) >= (2026, 12)


@pytest.mark.parametrize("platform", PLATFORMS)
def test_every_minor_is_there(catalog, platform):
    minors = [build.minor for build in wheels_for(catalog, platform)]
    assert set(minors) == {(1, n) for n in range(3, 16)} | {(2, n) for n in range(minors[0][1] + 1)}


@pytest.mark.parametrize("platform", PLATFORMS)
def test_every_wheel_names_the_hash_that_was_scanned(catalog, platform):
    builds = wheels_for(catalog, platform)
    assert [build.version for build in builds if not re.search(r"sha256 [\da-f]{64}", build.origin)] == []


@pytest.mark.parametrize("platform", PLATFORMS)
def test_every_gpu_wheel_knows_its_minor_of_cudnn(catalog, platform):
    assert [build.version for build in wheels_for(catalog, platform) if build.code and len(build.cudnn) < 2] == []


@pytest.mark.parametrize("framework", ["tensorflow", "torch", "jax"])
def test_side_pins_were_all_seen_to_be_needed(catalog, framework):
    tried = [
        (key, pin, failure)
        for key, run in catalog.of(framework).runs.items()
        for pin, failure in (run.without or {}).items()
    ]
    assert tried and [(key, pin) for key, pin, failure in tried if not failure] == []


@pytest.mark.parametrize("driver", ["410.48", "418.39", "470.82", "535.104", "580.65"])
@pytest.mark.parametrize("gpu", ["K80", "GTX 970", "GTX 1080 Ti", "T4", "A100", "H100", "RTX 5090"])
def test_what_a_machine_gets_without_constraints_was_installed_and_run(cli, gpu, driver):
    planned = cli("plan", "--gpu", gpu, "--driver", driver, "--json", status=None).json
    assert planned["installed_and_run"] == (planned["pins"] is not None)


@pytest.mark.slow
def test_every_plannable_stack_was_run():
    command = [sys.executable, "-m", "tools.matrix", "--list"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    unproven = [line for line in done.stdout.splitlines() if '{"status": "passed"' not in line]
    assert (unproven, done.returncode) == ([], 0), "run `make matrix`\n" + done.stderr
