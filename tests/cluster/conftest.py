"""One cluster for the whole suite, and someone on its login node."""

import pytest

from tests.support.cluster import Cluster


@pytest.fixture(scope="package")
def cluster(driver):
    started = Cluster(driver)
    try:
        started.start_slurm()
        started.start_sshd()
        yield started
    finally:
        started.stop()


@pytest.fixture(scope="package")
def login(cluster, from_wheel):
    """Someone who has surveyed the cluster. `survey` is the result, and `surveyed` the nodes that ran a job for it."""
    user = from_wheel("login")
    user.variables |= cluster.variables
    user.survey = user("detect", "--slurm", "--save", "--json", "--", "--comment=survey")
    user.surveyed = cluster.jobs_run()
    return user
