"""Verdicts on what the command line cannot describe, and on what people reported."""

import json

import pytest

import envbuilder
from envbuilder.machine.model import Machine
from envbuilder.model.findings import errors_in
from envbuilder.model.stack import PartialStack
from envbuilder.selection.rules import judge


def errors_for(machine, catalog):
    return [item.code for item in errors_in(judge(machine, PartialStack("2.22.0"), catalog))]


@pytest.mark.parametrize(
    ("facts", "code"),
    [
        ({"avx": False}, "cpu-lacks-avx"),
        ({"glibc": (2, 17)}, "glibc-too-old"),
        ({"arch": "aarch64"}, "platform-without-gpu-build"),
    ],
)
def test_a_host_that_cannot_load_the_wheel_is_an_error(catalog, facts, code):
    assert errors_for(Machine("linux", **facts), catalog) == [code]


def test_forward_compatibility_lifts_the_drivers_floor(catalog):
    machine = envbuilder.describe(["A100"], "470.82", "linux")
    assert errors_for(machine, catalog) and not errors_for(machine._replace(max_cuda=(12, 4)), catalog)


@pytest.fixture(scope="module")
def judged_reports(shared):
    """Each public report that names a version and that worked or had a cause in its versions, with our verdict."""
    judged = []
    for report in map(json.loads, (shared / "cases" / "reports.jsonl").read_text(encoding="utf-8").splitlines()):
        if (report["worked"] or report["static"]) and (report["tf"] or report["cuda"] or report["cudnn"]):
            gpus = list(filter(None, [report["compute_capability"] or report["gpu"]]))
            machine = envbuilder.describe(gpus, report["driver"], report["os"])
            versions = {key: report[key] for key in ("tf", "cuda", "cudnn", "python")}
            judged.append((report, envbuilder.check(machine, source=report["tf_source"], **versions)))
    return judged


def test_what_people_saw_fail_is_not_called_ok_and_gets_its_cause(judged_reports):
    failed = [(report, result) for report, result in judged_reports if not report["worked"]]
    assert failed
    for report, result in failed:
        assert result.verdict in ("broken", "risky"), report["id"]
        assert report["cause"] in [item.cause for item in result.findings], report["id"]


def test_what_people_saw_work_is_never_called_broken_and_mostly_ok(judged_reports):
    verdicts = [result.verdict for report, result in judged_reports if report["worked"]]
    assert "broken" not in verdicts and verdicts.count("ok") > len(verdicts) / 2
