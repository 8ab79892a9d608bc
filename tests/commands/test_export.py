"""export: the lock in the forms that other tools read."""

from pathlib import Path

from tests.support.scenarios import scenario


@scenario
def exported(locked):
    return locked("export", "-o", "out", "--json")


def test_it_writes_a_file_for_each_tool(exported):
    names = [Path(path).name for path in exported.json["files"]]
    assert names == ["Dockerfile", "conda-lock.yml", "explicit.txt", "job.sbatch", "link-cuda.sh", "requirements.txt"]


def test_conda_packages_come_after_what_they_need(exported, user):
    explicit = user.read("out/explicit.txt")
    assert explicit.index("/python-") < explicit.index("/pip-")


def test_the_batch_script_starts_as_slurm_demands(exported, user):
    assert user.read("out/job.sbatch").startswith("#!/bin/sh\n")


def test_a_file_of_the_users_is_kept(locked):
    locked.write("export/tf-gpu/Dockerfile", "FROM mine\n")
    refused = locked("export", "--json", status=1)
    assert refused.code == "file-in-the-way" and "Dockerfile" in refused.error
    assert locked.read("export/tf-gpu/Dockerfile") == "FROM mine\n"
