"""doctor: what it reads, and the report that it writes. tests/diagnosis has what it finds."""

import re

import pytest

from tests.support.logs import NO_ALGORITHM
from tests.support.simulator import K80

LOG = "TensorFlow 2.22.0\n" + NO_ALGORITHM
PRIVATE_LOG = (
    "No algorithm worked alice@lab-box7:~$ HF_TOKEN=hf_abcdefghijklmnopqrstu python /home/alice/x.py "
    r"https://bob:pw@example.org/ C:\Users\Carol Smith\x.py CUDA_ERROR_LAUNCH_TIMEOUT"
)


def test_a_piped_log_is_diagnosed_without_this_machine(user, driver):
    assert user("doctor", "--json", feed=LOG, env=driver | K80, status=1, cold=True).causes[0] == "gpu-memory"


def test_this_machine_is_mixed_in_when_asked(user, driver):
    result = user("doctor", "--json", "--here", feed=LOG, env=driver | K80, status=1)
    assert "tensorflow-gpu-too-old" in result.codes()[:3]


@pytest.mark.parametrize(
    ("content", "code"), [(bytes(range(256)) * 40, "bad-encoding"), (b"", "bad-input")], ids=["binary", "empty"]
)
def test_a_file_that_is_no_log_is_refused(cli, tmp_path, content, code):
    (tmp_path / "log").write_bytes(content)
    assert cli("doctor", "--log", "log", "--json", status=2).code == code


def test_an_unknown_environment_is_refused(installed):
    assert installed("doctor", "--env", "nowhere", "--json", status=2).code == "environment-unknown"


@pytest.fixture
def report(cli, tmp_path):
    (tmp_path / "log").write_text(PRIVATE_LOG)
    cli("doctor", "--log", "log", "--report", "report.md", status=1)
    return (tmp_path / "report.md").read_text()


def test_a_report_keeps_the_symptom_and_the_host(report):
    assert "No algorithm worked" in report and "example.org" in report


def test_a_report_has_no_names_or_tokens(report):
    assert re.findall("alice|lab-box7|hf_abc|bob|pw@|Carol|Smith", report) == []


def test_a_report_is_not_written_over_the_log(cli, tmp_path):
    (tmp_path / "log").write_text(LOG)
    assert cli("doctor", "--log", "log", "--report", "log", "--json", status=2).code == "path-taken"
