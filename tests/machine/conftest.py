"""Fixtures for detection. Each simulated machine here differs, so each is read from the driver."""

import pytest

from tests.support.files import write_script

OLD_SMI = """#!/bin/sh
case "$*" in
  *compute_cap*) echo 'Field "compute_cap" is not a valid field to query.'; exit 2 ;;
  *query*) printf 'index, name, uuid, memory.total [MiB], driver_version\\n0, Tesla K80, GPU-1, 11441 MiB, 470.82.01\\n' ;;
  *) echo '| NVIDIA-SMI 470.82.01    Driver Version: 470.82.01    CUDA Version: 11.4     |' ;;
esac
"""


@pytest.fixture
def detect(user, driver):
    return lambda env, *arguments, status=0: user("detect", "--json", *arguments, env=driver | env, status=status)


@pytest.fixture
def old_smi(tmp_path):
    """A folder with an nvidia-smi that cannot tell compute capabilities."""
    return write_script(tmp_path / "bin" / "nvidia-smi", OLD_SMI).parent
