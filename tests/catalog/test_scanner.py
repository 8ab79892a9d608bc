"""What the scanner reads from binaries and packages."""

import io
import subprocess
import sys

import pytest

from envbuilder.catalog import fatbin as fatbins
from envbuilder.catalog.scanner import scan_binary
from tests.support.archives import conda_package
from tests.support.binaries import elf, fatbin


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
