"""Every parser reads its format as people save it, and answers any damage with a value or an error of ours."""

import io
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envbuilder.catalog.scanner import scan, scan_binary
from envbuilder.locking.lockfile import Lock
from envbuilder.machine import live, names, slurm
from envbuilder.machine.machine_file import read_machines
from envbuilder.machine.model import Gpu
from envbuilder.model.errors import EnvbuilderError
from envbuilder.model.requirements import parse_conda, parse_pip
from envbuilder.model.versions import Driver, parse_cuda, parse_cudnn
from envbuilder.project.importers.formats import read_dependency_file
from envbuilder.project.manifest import find_manifest, parse_manifest
from envbuilder.project.userfile import UserFile
from envbuilder.selection.constraints import Constraints
from envbuilder.system import textio
from tests.support.archives import conda_package, wheel
from tests.support.binaries import tensorflow_files
from tests.support.logs import SMI
from tests.support.properties import damaged
from tests.support.samples import ENVIRONMENT, LOCK, MACHINE, MANIFEST, NODES, PACKAGES, REQUIREMENTS

SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "cp1252": lambda text: text.encode("cp1252"),
    "numbers": lambda text: (
        text.replace('"3.10"', "3.10").replace('"470.10"', "470.10").replace('"2.10"', "2.10").encode()
    ),
    "case": lambda text: (
        text.replace("driver", "Driver").replace('"linux"', '"Linux"').replace("[targets", "[Targets").encode()
    ),
}


def saved_and_read(form, name, text):
    Path(name).write_bytes(SAVED[form](text))
    return textio.read_text(Path(name))


@pytest.mark.parametrize("form", SAVED)
def test_a_manifest_as_people_save_it(tmp_path, form):
    (tmp_path / "envbuilder.toml").write_bytes(SAVED[form](MANIFEST))
    assert find_manifest(tmp_path).environments == parse_manifest(MANIFEST, UserFile(Path("x"))).environments


@pytest.mark.parametrize("form", SAVED)
def test_a_machine_as_people_save_it(form):
    assert read_machines(saved_and_read(form, "machine.json", MACHINE), "") == read_machines(MACHINE, "")


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("name", ["environment.yml", "requirements.txt"])
def test_a_dependency_file_as_people_save_it(tmp_path, form, name):
    path, text = tmp_path / name, ENVIRONMENT if name == "environment.yml" else REQUIREMENTS
    assert read_dependency_file(path, saved_and_read(form, name, text), tmp_path) == read_dependency_file(
        path, text, tmp_path
    )


@pytest.mark.parametrize("form", [form for form in SAVED if form != "numbers"])
def test_a_lock_as_people_save_it(tmp_path, form):
    assert Lock(saved_and_read(form, "conda-lock.yml", LOCK), tmp_path).packages == PACKAGES


def whole_lock(text):
    lock = Lock(text, Path("lock"))
    return lock.packages, lock.targets, lock.stack


def scan_as(name):
    def parse(data):
        Path(name).write_bytes(data)
        return scan(Path(name))

    return parse


PARSERS = {
    "manifest": (lambda text: parse_manifest(text, UserFile(Path("envbuilder.toml"))), MANIFEST),
    "environment": (lambda text: read_dependency_file(Path("e.yml"), text, Path()), ENVIRONMENT),
    "requirements": (lambda text: read_dependency_file(Path("r.txt"), text, Path()), REQUIREMENTS),
    "lock": (whole_lock, LOCK),
    "stock lock": (whole_lock, LOCK.partition("\n")[2].replace("envbuilder.", "")),
    "machine": (lambda text: read_machines(text, ""), MACHINE),
    "nodes": (lambda text: read_machines(text, ""), NODES),
    "nvidia-smi": (
        lambda text: read_machines(text, ""),
        SMI.format("Tesla T4", 1) + "name, memory.total [MiB]\nT4, 1 MiB\n",
    ),
    "sinfo": (slurm.parse_sinfo, "n1|gpu*|idle~|gpu:k80:2(S:0-1),mps:1|64000|a,b\nn2|gpu|down*|gpu:4|1|(null)\n"),
    "gpu": (names.parse_gpu, "NVIDIA GeForce RTX 3060 Ti (8.6)"),
    "driver": (Driver.parse, "27.21.14.6172"),
    "cuda": (parse_cuda, "11.2.2"),
    "cudnn": (parse_cudnn, "8907"),
    "specifier": (Constraints.parse, ">=2.15,<2.20"),
    "pip": (parse_pip, "name[x] @ git+https://example.org/r@v1 ; os_name == 'nt'"),
    "conda": (parse_conda, "conda-forge::ffmpeg >=6,<7 h*"),
    "visible devices": (lambda text: live.visible_among([Gpu("a", uuid="GPU-1")], text), "0,GPU-1,MIG-2"),
    "bytes": (lambda data: textio.decode(data, ""), MANIFEST.encode("utf-16")),
    "elf": (lambda data: scan_binary(io.BytesIO(data)), tensorflow_files()["tensorflow/libtensorflow_cc.so.2"]),
    "pe": (
        lambda data: scan_binary(io.BytesIO(data)),
        b"MZ".ljust(60, b"\0") + b"\x40\0\0\0PE\0\0\0\0\x01".ljust(400, b"\0"),
    ),
    "wheel": (scan_as("t-1-py3-none-any.whl"), wheel("tensorflow", "1", content=tensorflow_files())[1]),
    "conda package": (scan_as("t-1-h0.tar.bz2"), conda_package("t", "1", "noarch")[1]),
}


@pytest.mark.parametrize("name", PARSERS)
def test_a_parser_reads_its_sample(name):
    parse, sample = PARSERS[name]
    assert parse(sample)


@pytest.mark.parametrize("name", PARSERS)
@given(data=st.data())
def test_a_damaged_sample_gives_a_value_or_an_error_of_ours_that_says_something(name, data):
    parse, sample = PARSERS[name]
    try:
        parse(data.draw(damaged(sample)))
    except EnvbuilderError as error:
        assert str(error)
