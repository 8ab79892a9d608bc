"""The rules and the ranking, on machines that must come out right and on all the others."""

import json
import random

import pytest

import envbuilder
from envbuilder.catalog.model import GpuCode
from envbuilder.cuda.gpu_code import support
from envbuilder.machine import drivers, names
from envbuilder.machine.model import Gpu, Machine
from envbuilder.model.errors import InputError
from envbuilder.model.findings import errors_in
from envbuilder.model.specifiers import overlap
from envbuilder.model.versions import Driver, show
from envbuilder.selection.candidates import Constraints, side_pins
from envbuilder.selection.choose import select
from envbuilder.selection.cover import make_plan
from envbuilder.selection.rules import judge
from envbuilder.selection.stack import Stack
from envbuilder.workflows.cataloguing import explanations


def plan(cli, gpu, driver, system, *more, status=0):
    return cli("plan", "--json", "--gpu", gpu, "--driver", driver, "--os", system, *more, status=status)


def said(result):
    return " ".join(f"{item['message']} {item['fix']}" for item in result.json["findings"])


@pytest.mark.parametrize(
    ("gpu", "driver", "system", "tensorflow", "cuda", "cudnn", "verdict", "mentions"),
    [
        ("RTX 2070", "417.35", "windows", "2.0.4", "10.0", "7.6.5.32", "ok", "would give TensorFlow 2.10.1"),
        ("GTX 1650", "461.72", "windows", "2.10.1", "11.2", "8.1.0.77", "ok", "WSL2"),
        ("RTX 3060", "471.41", "windows", "2.10.1", "11.2", "8.1.0.77", "ok", "WSL2"),
        ("Tesla K80", "470.82", "linux", "2.11.1", "11.2", "8.1.0.77", "ok", ""),
        ("GTX 1080 Ti", "580.65", "linux", "2.22.0", "12.9", "9.10.2.21", "ok", "stops at 12.9"),
        ("H100", "580.159", "linux", "2.22.0", "12.9", "9.29.0.40", "ok", ""),
        ("RTX 5090", "575.57", "linux", "2.22.0", "12.9", "9.29.0.40", "risky", "2.19.1 build 201"),
        ("H100", "535.104.05", "linux", "2.16.2", "12.3", "8.9.7.29", "ok", "driver 555.42.02 or later"),
        ("RTX 3060", "27.21.14.6172", "wsl", "2.14.1", "11.8", "8.9.7.29", "ok", "driver 527.41 or later"),
    ],
)
def test_machines(cli, gpu, driver, system, tensorflow, cuda, cudnn, verdict, mentions):
    result = plan(cli, gpu, driver, system)
    assert [result.json["pins"][key] for key in ("tensorflow", "cuda", "cudnn")] == [tensorflow, cuda, cudnn]
    assert result.json["verdict"] == verdict
    assert mentions in said(result)


def test_a_cuda_8_driver_gets_no_stack_and_the_way_to_one(cli):
    result = plan(cli, "GTX 960M", "376.51", "windows", status=1)
    assert (result.json["pins"], result.json["findings"][0]["cause"]) == (None, "driver-too-old")
    assert "452.39 or later would give TensorFlow 2.10.1" in said(result)


@pytest.mark.parametrize("release", ["2.16", "2.17", "2.18", "2.19", "2.20"])
def test_hopper_only_ptx_never_goes_to_blackwell(cli, release):
    result = plan(cli, "RTX 5090", "575.57", "linux", "--tf", release, "--source", "pypi", status=1)
    assert result.json["findings"][0]["cause"] == "gpu-too-new"


def test_a_gpu_that_windows_cannot_serve_is_sent_to_wsl(cli):
    assert "wsl --install" in plan(cli, "RTX 5090", "576.88", "windows", status=1).json["findings"][0]["fix"]


def test_why_says_what_would_unlock(cli):
    rejected = plan(cli, "T4", "470.82", "linux", "--why").json["rejected"]
    assert rejected[0]["unlock"] == "driver 525.60.13 or later would give 2.22.0"
    assert "driver 525.60.13 or later would give 2.22" in cli("plan", "--gpu", "T4", "--driver", "470.82", "--why").out


def test_mixed_generations(cli):
    assert plan(cli, "V100", "580.65", "linux", "--gpu", "H100").json["pins"]["cudnn"] == "9.10.2.21"
    refused = cli("plan", "--json", "--gpu", "K80", "--gpu", "RTX 5090", status=1)
    assert "CUDA_VISIBLE_DEVICES=1" in said(refused)


def test_the_default_range_and_what_an_old_release_leaves_of_it(catalog):
    for release, high in ((None, (9, 0)), ("2.10", (8, 9)), ("1.15", (7, 5))):
        result = make_plan({"default": Machine(os="linux")}, Constraints.parse(release), catalog)
        gpus = result.groups[0].targets["default"].gpus
        assert (gpus[0].capability, gpus[-1].capability) == ((6, 0), high)
        assert f"6.0 to {show(high)}" in " ".join(item.message for item in result.findings)


@pytest.mark.parametrize(
    ("arguments", "key", "value"),
    [
        (["--python", "3.8"], "tensorflow", "2.13.1"),
        (["--tf", ">=2.15,<2.18"], "tensorflow", "2.17.1"),
        (["--tf", "2.10.0"], "tensorflow", "2.10.0"),
        (["--with", "numpy<1.24"], "tensorflow", "2.17.1"),
        (["--with", "keras==2.15.*"], "tensorflow", "2.15.1"),
        (["--source", "conda"], "tensorflow", "2.14.0"),
        (["--tf", "2.10"], "cudnn", "8.9.7.29"),  # as right as 8.1, and it unpacks several times faster
    ],
)
def test_constraints(cli, arguments, key, value):
    assert plan(cli, "T4", "550.54.14", "linux", *arguments).json["pins"][key] == value


@pytest.mark.parametrize(
    ("arguments", "status", "hint"),
    [
        (["--gpu", "RTX 3061"], 2, "GeForce RTX 3060"),
        (["--gpu", "GT 730"], 2, "several compute capabilities"),
        (["--driver", "12.2"], 2, "looks like a CUDA version"),
        (["--driver", "abc"], 2, "550.54.14"),
        (["--os", "widnows"], 2, "windows"),
        (["--tf", "banana"], 2, "2.10"),
        (["--tf", "9.9"], 1, "choose a release from"),
        (["--tf", "2.22", "--python", "3.7", "--os", "linux"], 1, "without --python"),
        (["--tf", "1.12"], 1, "without --tf"),
        (["--with", "tensorflow-cpu"], 2, "--tf"),
        (["--with", "--index-url=x"], 2, "not a package"),
        (["../x"], 2, "cannot be a name"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(cli, tmp_path, arguments, status, hint):
    for command in ("plan", "create", "lock"):
        assert hint in cli(command, *arguments, status=status).text
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("typed", "capability"),
    [
        *[("RTx 2070", "7.5"), ("GeForce 960M", "5.0"), ("GTX 3060", "8.6"), ("a100", "8.0"), ("sm_86", "8.6")],
        *[("NVIDIA A100-SXM4-80GB", "8.0"), ("RTX4060", "8.9"), ("GTX 1050Ti", "6.1"), ("GTX 1070 8GB", "6.1")],
        *[("RTX 2080 Super max-Q", "7.5"), ("Titan V", "7.0"), ("A100-SXM4-40GB-MIG-1g.5gb", "8.0"), ("12.0", "12.0")],
        *[("GeForce GT 730 (3.5)", "3.5"), ("RTX A1000", "8.6"), ("RTX 5000 Ada", "8.9"), ("quadro rtx 5000", "7.5")],
    ],
)
def test_gpu_names(typed, capability):
    assert show(names.parse_gpu(typed).capability) == capability


@pytest.mark.parametrize("typed", ["RTX 5000", "GTX 860M", "TITAN X", "GeForce", "Radeon RX 580", "", "0.0"])
def test_a_doubtful_name_is_never_guessed(typed):
    with pytest.raises(InputError):
        names.parse_gpu(typed)


def test_every_known_name_gives_its_own_capability_or_none():
    known = names.known_gpus()
    for name, capability in known:
        assert capability in [found for _, found in names.matches(f"NVIDIA {name}")], name
    assert sum(names.capability_of(name) is None for name, _ in known) < 50


@pytest.mark.parametrize(
    ("code", "gpu", "expected"),
    [
        (GpuCode(("80",)), (8, 9), "native"),
        (GpuCode(("86",)), (8, 0), "too-old"),
        (GpuCode(("80",)), (9, 0), "too-new"),
        (GpuCode(("80",), ("80",)), (12, 0), "jit"),
        (GpuCode(("90a",), ("90a",)), (10, 0), "too-new"),
        (GpuCode(("100f",)), (10, 3), "native"),
        (GpuCode((), ("100f",)), (12, 0), "too-new"),
        (GpuCode(("37", "52"), ("70",)), (5, 0), "too-old"),
    ],
)
def test_sass_and_ptx(code, gpu, expected):
    assert support(code, gpu) == expected


@pytest.mark.parametrize(
    ("arguments", "verdict", "code"),
    [
        ("--gpu 6.1 --tf 2.22 --cudnn 9.11", "broken", "cudnn-gpu-too-old"),
        ("--gpu 6.1 --tf 2.22", "risky", "cudnn-unpinned"),
        ("--gpu 8.6 --tf 1.15", "broken", "cudnn-gpu-too-new"),
        ("--gpu 5.0 --tf 2.3", "broken", "tensorflow-gpu-too-old"),
        ("--gpu 6.1 --cuda 13.0", "broken", "toolkit-dropped-gpu"),
        ("--gpu 3.7 --driver 535 --tf 2.11", "broken", "driver-dropped-gpu"),
        ("--gpu 8.6 --driver 440.33 --cuda 10.2", "broken", "driver-predates-gpu"),
        ("--gpu 7.0 --driver 450.80.02 --tf 2.14", "ok", None),
        ("--gpu 7.0 --driver 450.51.05 --cuda 11.2 --os linux", "broken", "driver-below-floor"),
        ("--gpu 7.0 --driver 451.48 --cuda 11.2 --os windows", "broken", "driver-below-floor"),
        ("--gpu 8.0 --driver 450.80.02 --tf 2.14", "broken", "ptx-newer-than-driver"),
        ("--gpu 7.5 --tf 2.4.1 --cuda 11.1", "broken", "cuda-libraries-differ"),
        ("--gpu 7.5 --tf 2.10 --cuda 11.8 --cudnn 8.9", "ok", None),
        ("--gpu 7.5 --tf 2.15 --cudnn 8.8", "broken", "cudnn-version-rejected"),
        ("--gpu 7.5 --tf 2.10 --cudnn 9.1", "broken", "cudnn-version-rejected"),
        ("--gpu 7.5 --tf 2.11 --os windows", "broken", "windows-after-2.10"),
        ("--gpu 7.5 --tf 2.11 --os wsl", "ok", None),
        ("--gpu 7.5 --tf 2.10 --python 3.11", "broken", "python-unsupported"),
        ("--gpu 7.5 --tf 2.21.0", "risky", "tf-2.21-cusolver-path"),
        ("--gpu 10.0 --tf 2.22", "broken", "tf-2.22-llvm-target"),
        ("--gpu 7.5 --tf 2.99", "unknown", "not-in-catalog"),
        ("--gpu 7.5 --tf 2.10.9", "unknown", "not-in-catalog"),
        ("--gpu 7.5 --tf 2.22 --cudnn 9.99", "unknown", "not-in-catalog"),
        ("--gpu 7.5 --tf 2.10.0", "ok", "patch-inherits"),
        ("--gpu 7.5 --tf 2.22 --os macos", "broken", "platform-without-gpu-build"),
    ],
)
def test_check(cli, arguments, verdict, code):
    result = cli("check", "--json", *arguments.split(), status=int(verdict == "broken"))
    assert result.json["verdict"] == verdict
    assert code in [None, *result.codes()]
    assert set(result.codes()) <= set(explanations())


@pytest.mark.parametrize(
    ("facts", "code"),
    [
        ({"avx": False}, "cpu-lacks-avx"),
        ({"glibc": (2, 17)}, "glibc-too-old"),
        ({"arch": "aarch64"}, "platform-without-gpu-build"),
    ],
)
def test_the_host(catalog, facts, code):
    assert [f.code for f in errors_in(judge(Machine("linux", **facts), Stack("2.22.0"), catalog))] == [code]


def test_an_old_glibc_gets_older_nvidia_wheels_too(catalog):
    best = select([envbuilder.describe(["T4"], os="linux")._replace(glibc=(2, 17))], Constraints(), catalog).best
    assert (best.stack.tensorflow, best.candidate.cudnn.glibc, best.candidate.toolkit.glibc) == (
        "2.20.0",
        (2, 17),
        (2, 17),
    )


@pytest.mark.parametrize(
    ("release", "expected"),
    [
        ("2.9.0", {"protobuf<3.21"}),
        ("2.9.1", set()),
        ("2.6.0", {"protobuf<3.21", "keras<2.7", "tensorflow-estimator<2.7"}),
        ("2.6.5", set()),
        ("1.15.0", {"protobuf<3.21", "numpy<1.20", "h5py<3"}),
    ],
)
def test_an_earlier_patch_gets_the_pins_that_it_left_out(catalog, release, expected):
    best = select([Machine("linux")], Constraints.parse(release), catalog).best
    pins = {pin["require"] for pin in side_pins(catalog, best.build, best.stack)}
    assert pins - {"numpy<2", "setuptools<82"} == expected


def test_an_installed_earlier_patch_is_judged_by_its_own_pins(catalog):
    for release, severities in (("2.6.0", ["error"]), ("2.6.2", [])):
        found = judge(Machine("linux"), Stack(release, source="pypi", packages=(("keras", "2.15.0"),)), catalog)
        assert [item.severity for item in found if item.code == "dependency-out-of-range"] == severities


def test_condas_build_gets_a_cudnn_that_its_package_allows(cli):
    assert plan(cli, "K80", "470.82", "linux", "--source", "conda").json["pins"]["cudnn"] == "8.2.1.32"


def test_forward_compatibility_lifts_the_floor(catalog):
    machine = envbuilder.describe(["A100"], "470.82", "linux")
    assert errors_in(judge(machine, Stack("2.22.0"), catalog))
    assert not errors_in(judge(machine._replace(max_cuda=(12, 4)), Stack("2.22.0"), catalog))


@pytest.mark.parametrize(
    ("name", "text", "verdict", "code"),
    [
        ("requirements.txt", "tensorflow[and-cuda]\n", "broken", "cudnn-gpu-too-old"),
        ("requirements.txt", "tensorflow[and-cuda]==2.22.0\nnvidia-cudnn-cu12==9.10.2.21\n", "ok", None),
        ("requirements.txt", "tensorflow==2.10.1\n", "risky", "dependency-unpinned"),
        ("requirements.txt", "tensorflow==2.10.1\nnumpy<2\n", "ok", None),
        ("requirements.txt", "tensorflow==2.10.1\nnumpy==2.1.0\n", "broken", "dependency-out-of-range"),
        ("requirements.txt", "tensorflow==1.14.0\n", "broken", "cpu-only-build"),
        ("requirements.txt", "tensorflow-cpu\n", "broken", "cpu-only-build"),
        ("requirements.txt", "tensorflow-macos; sys_platform == 'darwin'\ntensorflow==2.19.1\n", "ok", None),
        (
            "environment.yml",
            "dependencies: [cudatoolkit=10.1, {pip: [tensorflow==2.10.1]}]\n",
            "broken",
            "cuda-libraries-differ",
        ),
    ],
)
def test_check_a_file(cli, tmp_path, name, text, verdict, code):
    (tmp_path / name).write_text(text)
    result = cli("check", name, "--json", "--gpu", "GTX 1080 Ti", "--os", "linux", status=int(verdict == "broken"))
    assert result.json["verdict"] == verdict
    assert code in [None, *result.codes()]


@pytest.mark.parametrize("system", ["linux", "windows", "wsl"])
def test_all_gpus_by_all_drivers(catalog, system):
    """No plan is broken, no newer driver is worse, and every refusal has a fix."""
    firsts = [driver for _, driver, _ in drivers.cuda_releases(system)]
    every = sorted({*firsts, *(drivers.floor((major, 9), system) for major in (11, 12))})
    for capability in sorted({capability for _, capability in names.known_gpus()}):
        dropped, before = drivers.generation(capability).dropped or 1000, None
        for driver in every:
            machine = Machine(system, (Gpu("GPU", capability),), driver)
            result = make_plan({"one": machine}, Constraints(), catalog)
            if not result.groups:
                assert result.findings[0].severity == "error" and result.findings[0].fix, machine
                assert before is None or driver.parts[0] >= dropped, machine
                continue
            pins = result.groups[0].stack.pins()
            checked = envbuilder.check(machine, tf=pins.pop("tensorflow"), source=result.groups[0].stack.source, **pins)
            assert checked.verdict != "broken", machine
            rank = select([machine], Constraints(), catalog).best.rank
            assert before is None or rank <= before, machine
            before = rank


def test_the_fewest_stacks_cover_a_cluster(catalog):
    described = {"k80": ("K80", "470.82"), "v100": ("V100", "535.104"), "h100": ("H100", "580.159")}
    targets = {name: envbuilder.describe([gpu], driver, "linux") for name, (gpu, driver) in described.items()}
    groups = make_plan(targets, Constraints(), catalog).groups
    assert {tuple(g.targets): g.stack.tensorflow for g in groups} == {("v100", "h100"): "2.22.0", ("k80",): "2.11.1"}
    del targets["h100"]
    result = make_plan(targets, Constraints(), catalog)
    assert [group.stack.tensorflow for group in result.groups] == ["2.11.1"]
    assert any(item.message.startswith("k80 holds v100 back") for item in result.findings)


def test_any_set_of_servable_targets_is_covered(catalog):
    chance = random.Random(1)
    pool = [
        Machine(system, (Gpu("GPU", capability),), Driver.parse(driver))
        for capability in ((3, 7), (5, 0), (6, 1), (7, 5), (8, 6), (9, 0), (12, 0))
        for driver in ("418.99", "472.12", "536.99", "580.99")
        for system in ("linux", "windows")
    ]
    pool = [machine for machine in pool if select([machine], Constraints(), catalog).best]
    for _ in range(25):
        targets = {f"t{index}": machine for index, machine in enumerate(chance.sample(pool, chance.randint(2, 6)))}
        groups = make_plan(targets, Constraints(), catalog).groups
        assert sorted(name for group in groups for name in group.targets) == sorted(targets)
        assert not errors_in(f for g in groups for m in g.targets.values() for f in judge(m, g.stack, catalog))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [("<2", ">=2", False), ("<=2", ">=2", True), (">1.5", "<1.6", True), ("==2.15.*", ">=3", False), ("", ">=2", True)],
)
def test_specifiers_overlap(first, second, expected):
    assert overlap(first, second) == expected


def test_public_reports(shared):
    working = []
    for report in map(json.loads, (shared / "cases" / "reports.jsonl").read_text(encoding="utf-8").splitlines()):
        if (report["worked"] or report["static"]) and (report["tf"] or report["cuda"] or report["cudnn"]):
            gpus = list(filter(None, [report["compute_capability"] or report["gpu"]]))
            versions = {key: report[key] for key in ("tf", "cuda", "cudnn", "python")}
            result = envbuilder.check(
                envbuilder.describe(gpus, report["driver"], report["os"]), source=report["tf_source"], **versions
            )
            if report["worked"]:
                working.append(result.verdict)
            else:
                assert result.verdict in ("broken", "risky"), report["id"]
                assert report["cause"] in [item.cause for item in result.findings], report["id"]
    assert "broken" not in working
    assert working.count("ok") > len(working) / 2
