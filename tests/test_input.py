"""Files as people save them, and seeded mutations of every format that we parse."""

import io
import json
import random
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from envbuilder.catalog.scanner import scan, scan_binary
from envbuilder.diagnosis.logs import diagnose_text
from envbuilder.locking.lockfile import Lock, LockedPackage, write_lock
from envbuilder.machine import live, names, slurm
from envbuilder.machine.described import read_machines
from envbuilder.machine.model import Gpu
from envbuilder.model.errors import EnvbuilderError, InputError
from envbuilder.model.redact import direct_url, redact
from envbuilder.model.requirements import parse_conda, parse_pip
from envbuilder.model.versions import Driver, parse_cuda, parse_cudnn
from envbuilder.project.foreign import read_foreign
from envbuilder.project.manifest import find_manifest, parse_manifest
from envbuilder.project.userfile import UserFile
from envbuilder.selection.candidates import Constraints
from envbuilder.system import templates as render
from envbuilder.system import textio
from tests.support.binaries import tensorflow_files
from tests.support.registry import conda_package, wheel
from tests.test_doctor_text import NO_LIBRARY, PASCAL_LOG, SMI

MANIFEST = """version = 1
# café
[environments.tf-gpu]
tensorflow = "2.10"
python = "3.10"
pip = ["pandas>=2", "-e ."]
conda = ["ffmpeg"]
variables = { A = "1" }

[targets.old]
gpus = ["Tesla K80"]
driver = "470.10"
os = "linux"
"""
ENVIRONMENT = "name: x\nchannels: [bioconda]\ndependencies:\n  - python=3.8\n  - cudnn=7.6=h1\n  - pip:\n    - pandas==1.5\nvariables: {A: b}\n"
REQUIREMENTS = "# mine\ntensorflow-gpu==1.15 \\\n  --hash=sha256:ab\n-e ./lib[x]\nsix; os_name == 'nt'\n--pre\n"
MACHINE = json.dumps(
    {"driver": "470.10", "os": "linux", "gpus": [{"name": "K80", "compute_capability": "3.7", "memory_mib": 1}]},
    indent=1,
)
NODES = json.dumps(
    {
        "kind": "List",
        "items": [{"metadata": {"labels": {"nvidia.com/gpu.product": "Tesla-T4", "nvidia.com/gpu.count": "2"}}}],
    }
)
PACKAGES = [
    LockedPackage(
        "conda",
        "python",
        "3.10.1",
        "https://example.org/c/linux-64/python-3.10.1-h0.conda",
        "a" * 64,
        "b" * 32,
        ("libc >=1",),
    ),
    LockedPackage("pip", "tensorflow", "2.10.1", "https://example.org/tensorflow-2.10.1-py3-none-any.whl", "c" * 64),
]
STACK = {"tensorflow": "2.10.1", "python": "3.10", "cuda": "11.2", "cudnn": "8.1", "source": "pypi"}
LOCK = write_lock(
    PACKAGES, "linux-64", ["c"], "x", {"stack": STACK, "targets": {"a": {"gpus": ["3.7"]}}, "local": [["a", ".", True]]}
)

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


@pytest.mark.parametrize("form", SAVED)
def test_as_people_save_them(tmp_path, form):
    def read(name, text):
        (tmp_path / name).write_bytes(SAVED[form](text))
        return textio.read_text(tmp_path / name)

    read("envbuilder.toml", MANIFEST)
    assert find_manifest(tmp_path).environments == parse_manifest(MANIFEST, UserFile(Path("x"))).environments
    assert read_machines(read("machine.json", MACHINE), "") == read_machines(MACHINE, "")
    for name, text in (("environment.yml", ENVIRONMENT), ("requirements.txt", REQUIREMENTS)):
        assert read_foreign(tmp_path / name, read(name, text), tmp_path) == read_foreign(
            tmp_path / name, text, tmp_path
        )
    if form != "numbers":
        assert Lock(read("conda-lock.yml", LOCK), tmp_path).packages == PACKAGES


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        ("python =", "pyhton =", 5, "did you mean 'python'"),
        ('"470.10"', "470.82.01", 12, "straight quotes"),
        ('"470.10"', '"12.2"', 12, "not a driver version"),
        ("Tesla K80", "Tesla K81", 11, "unknown GPU"),
        ("conda =", "<<<<<<< HEAD\nconda =", 7, "merge conflict"),
        ("pandas>=2", "tensorflow-cpu", 6, "would replace"),
        ("pandas>=2", "x @ https://a:b@example.org/x.whl", 6, "credential"),
        ("pandas>=2", "a\\n--index-url x", 6, "not a package"),
        ('"ffmpeg"', '"--override"', 7, "not a conda package"),
        ("{ A =", '{ "A B" =', 8, "environment variable"),
        ('conda = ["ffmpeg"]', 'targets = ["odl"]', 7, "did you mean 'old'"),
        ("version = 1", "version = 2", 1, "manifest format 2"),
        ("[environments.tf-gpu]", '[environments."$(id)"]', 3, "cannot be a name"),
    ],
)
def test_a_wrong_manifest_is_refused_with_its_line(cli, tmp_path, old, new, line, said):
    (tmp_path / "envbuilder.toml").write_text(MANIFEST.replace(old, new), encoding="utf-8")
    error = cli("lock", "--check", status=2).err
    assert f"envbuilder.toml:{line}: " in error and said in error


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (textio.parse_yaml, BOMB),
        (textio.parse_yaml, "&a [*a]"),
        (textio.parse_yaml, "[" * 100_000),
        (textio.parse_json, "[" * 100_000),
        (textio.parse_toml, "a = " + "[" * 100_000),
        (textio.parse_toml, "a." * 100_000 + "a = 1"),
        (textio.read_limited, io.BytesIO(b" " * (textio.MAX_BYTES + 1))),
    ],
    ids=range(7),
)
def test_limits(parse, text):
    with pytest.raises(InputError, match=r"limit|maximum nesting"):
        parse(text, "file")


def test_machine_json_in_a_code_fence():
    assert read_machines(f"# mine\n```json\n{MACHINE}\n```\n", "") == read_machines(MACHINE, "")


def test_a_file_that_includes_itself(tmp_path):
    (tmp_path / "r.txt").write_text("-r r.txt\n")
    with pytest.raises(InputError, match="include itself"):
        read_foreign(tmp_path / "r.txt", "-r r.txt\n", tmp_path)


PIECES = [*"\"'`$%\\\n\t:=-#[]{}*&!,.@/ 0é\0²", "9" * 30, "true", "null", "[]", "{}", "- ", "\u2028", "..."]


def mutations(text, count=400):
    chance = random.Random(len(text))
    for _ in range(count):
        changed = text
        for _ in range(chance.randint(1, 3)):
            start = chance.randrange(len(changed) + 1)
            piece = (
                chance.choice(PIECES)
                if isinstance(text, str)
                else chance.choice([b"\xff" * 4, b"\0" * 4, chance.randbytes(2)])
            )
            cut = chance.choice([0, 1, 1, 4, 20]) if isinstance(text, str) else len(piece)
            changed = changed[:start] + piece + changed[start + cut :]
        yield changed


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
    "environment": (lambda text: read_foreign(Path("e.yml"), text, Path()), ENVIRONMENT),
    "requirements": (lambda text: read_foreign(Path("r.txt"), text, Path()), REQUIREMENTS),
    "lock": (whole_lock, LOCK),
    "stock lock": (whole_lock, LOCK.partition("\n")[2].replace("envbuilder.", "")),
    "machine": (lambda text: read_machines(text, ""), MACHINE),
    "nodes": (lambda text: read_machines(text, ""), NODES),
    "nvidia-smi": (
        lambda text: read_machines(text, ""),
        SMI.format("Tesla T4", 1) + "name, memory.total [MiB]\nT4, 1 MiB\n",
    ),
    "sinfo": (slurm.parse_sinfo, "n1|gpu*|idle~|gpu:k80:2(S:0-1),mps:1|a,b\nn2|gpu|down*|gpu:4|(null)\n"),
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
def test_a_parser_gives_a_value_or_our_own_error(name):
    parse, sample = PARSERS[name]
    assert parse(sample)
    for changed in mutations(sample):
        try:
            parse(changed)
        except EnvbuilderError as error:
            assert str(error)


def test_any_text_can_be_diagnosed(catalog):
    sample = (
        "TF 2.10.1 CUDA 11.2 cuDNN 8.1 Python 3.9\nnumpy  2.0\n"
        + SMI.format("T4", 1)
        + PASCAL_LOG
        + NO_LIBRARY.format("libcufft.so.10")
    )
    for changed in mutations(sample, 200):
        assert all(item.fix for item in diagnose_text(changed, catalog).findings)


def test_quoting_keeps_text_as_text():
    chance = random.Random(2)
    texts = [
        "".join(chance.choices([*PIECES[:-12], "a", "\x85", "\u2028", "no", "\U0001f600"], k=chance.randint(1, 6)))
        for _ in range(500)
    ]
    for text in [*texts, "yes", "1.10", "~"]:
        assert yaml.safe_load(f"- {render.yaml_text(text)}  # {render.comment(text)}") == [text]
    if sys.platform != "win32":
        texts = [text for text in texts if "\0" not in text]
        script = "printf '%s\\0' " + " ".join(map(shlex.quote, texts))
        assert (
            subprocess.run(["sh", "-c", script], capture_output=True, check=True).stdout.decode().split("\0")[:-1]
            == texts
        )


@pytest.mark.parametrize(
    "url",
    [
        "https://u:SECRET@example.org/x",
        "https://SECRET@example.org",
        "https://u:SE@CRET@example.org/",
        "https://example.org/t/SECRET/c",
        "https://example.org/x?token=SECRET",
    ],
)
def test_credentials_are_removed(url):
    assert "CRET" not in redact(f"failed: {url} (twice: {url})") and "example.org" in redact(url)


def test_a_direct_address_loses_only_its_credential():
    plain = "https://example.org/a.zip?ref=v1#subdirectory=b"
    assert direct_url(plain) == plain
    for url in ("https://u:SECRET@example.org/a.zip", "https://example.org/a.zip?token=SECRET"):
        assert direct_url(f"{url}#subdirectory=b") == "https://example.org/a.zip#subdirectory=b"


def test_an_error_never_holds_a_credential():
    assert "pw" not in str(EnvbuilderError("https://u:pw@example.org/ is down"))
