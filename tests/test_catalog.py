"""The scanner, and the catalogue that it fills."""

import io
import re
import subprocess
import sys

import pytest

from envbuilder.catalog import fatbin as fatbins
from envbuilder.catalog.scanner import scan_binary
from envbuilder.model.codes import CODES
from envbuilder.model.versions import numbers
from tests.support.binaries import elf, fatbin, tensorflow_files
from tests.support.registry import conda_package, wheel
from tests.support.user import ROOT

REQUIRES = ['nvidia-cudnn-cu12>=9.10.2.21; extra == "and-cuda"', 'nvidia-cublas-cu12<13; extra == "and-cuda"']
TAG = "cp313-cp313-manylinux_2_27_x86_64"


@pytest.fixture
def future(tmp_path):
    name, data = wheel("tensorflow", "2.40.0", REQUIRES, tensorflow_files(), TAG)
    (tmp_path / name).write_bytes(data)
    return name


def test_a_wheel(cli, future):
    found = cli("catalog", "scan", future, "--json").json
    assert found["code"] == {"sass": "60 70 80 90", "ptx": "90", "isa": "8.5"}
    assert found["elementwise_code"] == {"sass": "60 70 80", "ptx": "90a", "isa": "8.5"}
    assert (found["cuda"], found["cudnn"], found["glibc"], found["tags"]) == ("12.5.1", "9.10.0", "2.27", [TAG])
    assert "libcudart.so.12" in found["loads"]
    assert "PTX 90a" in cli("catalog", "scan", future).out


def test_a_conda_package_is_judged_by_cudnns_core(cli, tmp_path):
    content = {
        "lib/libcudnn_ops.so.9": elf({".nv_fatbin": fatbin([75])}),
        "lib/libcudnn_adv.so.9": elf({".nv_fatbin": fatbin([50])}),
    }
    name, data, _ = conda_package("cudnn", "9.11", "linux-64", content=content)
    (tmp_path / name).write_bytes(data)
    assert cli("catalog", "scan", name, "--json").json["code"]["sass"] == "75"


@pytest.mark.skipif(sys.platform != "linux", reason="links an ELF file")
def test_needed_libraries_and_runpath(tmp_path):
    compile_ = ["cc", "-shared", "-fPIC", "-xc", "/dev/null", "-o"]
    subprocess.run([*compile_, "libcudart.so.12", "-Wl,-soname,libcudart.so.12"], check=True)
    subprocess.run(
        [*compile_, "user.so", "-Wl,--no-as-needed,-rpath,$ORIGIN/a:/b", "-L.", "-l:libcudart.so.12"], check=True
    )
    with (tmp_path / "user.so").open("rb") as stream:
        found = scan_binary(stream)
    assert (found["needed"], found["runpath"]) == (["libcudart.so.12"], ["$ORIGIN/a", "/b"])


@pytest.mark.parametrize("shift", range(-9, 2))
def test_a_container_across_two_reads_is_counted_once(monkeypatch, shift):
    monkeypatch.setattr(fatbins, "_WINDOW", 256)
    found = scan_binary(io.BytesIO(elf({".rodata": b"x" * (256 + shift) + fatbin([80]) * 9})))
    assert found["embedded"]["sass"] == {"80": 9}


def test_a_user_adds_a_release(cli, future):
    machine = ("--gpu", "T4", "--os", "linux", "--json")
    assert cli("check", "--tf", "2.40", *machine).json["verdict"] == "unknown"
    cli("catalog", "add", future)
    assert cli("check", "--tf", "2.40", *machine).json["verdict"] == "ok"
    planned = cli("plan", *machine).json
    assert (planned["pins"]["tensorflow"], planned["installed_and_run"]) == ("2.40.0", False)
    assert cli("plan", "--gpu", "RTX 5090", "--json").json["pins"]["tensorflow"] == "2.22.0"


def test_update_scans_only_what_is_new_and_keeps_no_download(user, registry):
    registry.wheels, registry.records = {}, {"linux-64": {}, "win-64": {}}
    registry.add_wheel("tensorflow", "2.40.0", REQUIRES, tensorflow_files(), TAG)
    registry.add_wheel("tensorflow", "2.40.1", REQUIRES, tensorflow_files(), TAG)
    assert "Added 1 builds" in user("catalog", "update").out
    assert "has every build" in user("catalog", "update").out
    assert len(registry.downloads()) == 1 and not list(user.store.rglob("*.whl"))
    (shown,) = user("catalog", "show", "2.40", "--json").json["tensorflow"]
    assert (shown["version"], shown["inherited_by"], shown["grade"]) == ("2.40.1", ["2.40.0"], "scanned")


@pytest.mark.parametrize("platform", ["linux-64", "win-64"])
def test_every_minor_is_scanned(catalog, platform):
    builds = [build for build in catalog.builds if (build.source, build.platform) == ("pypi", platform)]
    newest = builds[0].minor[1]
    assert {b.minor for b in builds} == {(1, n) for n in range(3, 16)} | {(2, n) for n in range(newest + 1)}
    assert all(re.search(r"sha256 [\da-f]{64}", build.origin) for build in builds)
    assert all(len(build.cudnn) > 1 for build in builds if build.code)


def test_side_pins_were_all_seen_to_be_needed(catalog):
    tried = [
        (key, pin, failure) for key, run in catalog.runs.items() for pin, failure in run.get("without", {}).items()
    ]
    assert tried and [(key, pin) for key, pin, failure in tried if not failure] == []


@pytest.mark.parametrize("driver", ["410.48", "418.39", "470.82", "535.104", "580.65"])
@pytest.mark.parametrize("gpu", ["K80", "GTX 970", "GTX 1080 Ti", "T4", "A100", "H100", "RTX 5090"])
def test_what_a_machine_gets_without_constraints_was_installed_and_run(cli, gpu, driver):
    planned = cli("plan", "--gpu", gpu, "--driver", driver, "--json", status=None).json
    assert planned["installed_and_run"] == (planned["pins"] is not None)


@pytest.mark.slow
def test_every_plannable_stack_was_run():
    command = [sys.executable, ROOT / "tools" / "matrix.py", "--list"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    unproven = [line for line in done.stdout.splitlines() if '{"status": "passed"' not in line]
    assert (unproven, done.returncode) == ([], 0), "run `make matrix`\n" + done.stderr


def test_the_documented_matrix_is_current():
    done = subprocess.run(
        [sys.executable, ROOT / "tools" / "compatibility.py"], capture_output=True, text=True, check=True
    )
    assert done.stdout == (ROOT / "docs" / "compatibility.md").read_text(encoding="utf-8"), "run `make docs`"


def test_list_show_and_explain(cli, catalog):
    assert "passed" in cli("catalog", "list").out and "9.10.2.21" in cli("catalog", "list", "--libraries").out
    assert "cudart64_110.dll" in cli("catalog", "show", "2.10").out
    assert numbers(catalog.date.replace("-", ".")) >= (2026, 12)
    assert "9.11" in cli("explain", "cudnn-gpu-too-old").out and "memory_limit" in cli("explain", "gpu-memory").out
    assert "cudnn-gpu-too-old" in cli("explain", "cudnn-gpu-to-old", status=2).err


def test_explain_knows_each_code_in_the_source():
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "envbuilder").rglob("*.py"))
    used = set(re.findall(r'finding\(\s*"([\w.-]+)",\s*(?:"error|"warning|"note|case|sev|fatal)', source))
    assert len(used) > 50 and used <= set(CODES)
