"""doctor names the packages that own the same files in any environment, and its fix works."""

import hashlib
import json
import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from envbuilder.diagnosis.clashes import clashes_in
from envbuilder.diagnosis.python_environment import PythonEnvironment
from tests.support.archives import wheel
from tests.support.files import write_files
from tests.support.real import uv
from tests.support.registry import PYTHON
from tests.support.user import clean_variables

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the layout is that of Linux")
SITE = f"lib/python{PYTHON}/site-packages"
NCCL = "nvidia/nccl/lib/libnccl.so.2"


@pytest.fixture
def prefix(tmp_path):
    venv.create(tmp_path / "an env", symlinks=True)
    return tmp_path / "an env"


def put_wheel(prefix, name, content):
    """Unpack a wheel as an installer does, over whatever is there."""
    folder = f"{name.replace('-', '_')}-1.0.dist-info"
    rows = [
        f"{path},sha256={hashlib.sha256(text.encode()).hexdigest()},{len(text)}\n" for path, text in content.items()
    ]
    write_files(prefix / SITE, content | {f"{folder}/RECORD": "".join(rows)})


def put_conda(prefix, name, content, listed_as=lambda path: path):
    rows = [
        {"_path": listed_as(path), "path_type": "hardlink", "sha256": hashlib.sha256(text.encode()).hexdigest()}
        for path, text in content.items()
    ]
    write_files(prefix, content | {f"conda-meta/{name}-1.0-h0.json": json.dumps({"paths_data": {"paths": rows}})})


def findings_in(prefix):
    return list(clashes_in(PythonEnvironment(prefix / "bin/python", clean_variables())))


@pytest.mark.slow
def test_the_fix_for_two_cudas_leaves_one_whole(prefix, tmp_path):
    wheels = tmp_path / "wheels"
    for major in (13, 12):
        filename, data = wheel(f"nvidia-nccl-cu{major}", "2.30", content={NCCL: f"for {major}"})
        uv(
            "--no-config",
            "pip",
            "install",
            "-p",
            prefix,
            "--no-cache",
            write_files(wheels, {filename: data}) / filename,
        )
    [found] = findings_in(prefix)
    assert (found.code, found.severity) == ("cuda-files-shared", "error")
    assert NCCL in found.evidence[0] and found.evidence[0].endswith("that of nvidia-nccl-cu12 2.30")

    _, _, command = next(line for line in found.fix.splitlines() if line.startswith("CUDA 13")).partition(": ")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    settings = {"PATH": path, "UV_FIND_LINKS": str(wheels), "UV_OFFLINE": "1", "UV_NO_CACHE": "1", "UV_NO_CONFIG": "1"}
    subprocess.run(command, shell=True, check=True, env=clean_variables() | settings, capture_output=True)
    assert findings_in(prefix) == [] and (prefix / SITE / NCCL).read_text() == "for 13"


@pytest.mark.parametrize(
    ("path", "severities"),
    [
        ("space/__init__.py", []),
        ("README.md", []),
        ("lib/LICENSE.txt", []),
        ("tests/helpers.py", []),
        ("lib/include/lib.h", ["note"]),
        ("lib/tests/helpers.py", ["warning"]),
        ("license.py", ["warning"]),
        ("../../../bin/tool", ["warning"]),
    ],
)
def test_only_a_file_that_matters_counts(prefix, path, severities):
    for name in ("one", "other"):
        put_wheel(prefix, name, {path: f"# {name}", "same.py": "pass"})
    assert [item.severity for item in findings_in(prefix)] == severities


def test_a_package_that_is_all_in_its_init_file_is_no_namespace(prefix):
    for name in ("one", "other"):
        put_wheel(prefix, name, {"magic/__init__.py": f"{name} = 1\n" * 500})
    assert [item.code for item in findings_in(prefix)] == ["files-shared"]


def test_two_launchers_of_one_function_do_not_clash(prefix):
    for name in ("one", "other"):
        declared = {f"{name}-1.0.dist-info/entry_points.txt": "[console_scripts]\ntool = tool:main\n"}
        put_wheel(prefix, name, {"../../../bin/tool": f"# as {name}'s installer words it"} | declared)
    assert findings_in(prefix) == []


def test_a_wheel_that_took_the_place_of_condas_package_is_no_clash(prefix):
    put_conda(prefix, "numpy-base", {f"{SITE}/numpy/core.py": "old", f"{SITE}/numpy-0.9.dist-info/METADATA": ""})
    put_wheel(prefix, "numpy", {"numpy/core.py": "new"})
    assert findings_in(prefix) == []


def test_a_wheel_over_a_noarch_package_is_found_and_condas_is_kept(prefix):
    put_conda(prefix, "painter", {f"{SITE}/paint.py": "old"}, lambda _: "site-packages/paint.py")
    put_wheel(prefix, "brush", {"paint.py": "new"})
    [found] = findings_in(prefix)
    assert found.evidence[0].endswith("that of brush 1.0") and found.fix.endswith("painter=1.0=h0")


def test_a_shared_file_that_is_gone_is_said_to_be(prefix):
    for name in ("one", "other"):
        put_wheel(prefix, name, {"both.py": name})
    (prefix / SITE / "both.py").unlink()
    assert findings_in(prefix)[0].evidence[0].endswith("is gone")


def test_a_pasted_list_gives_known_rivals_away(diagnose):
    listed = "Package Version\n------- -------\ntensorflow 2.20.0\nnvidia-cudnn-cu12 9.10.2\nnvidia-cudnn-cu13 9.20.0\n"
    assert "cuda-files-shared" in diagnose(listed).codes("error")


def test_nvidias_wheel_that_lies_over_its_base_is_no_second_cuda(prefix):
    for part in ("base", "cu13"):
        put_wheel(prefix, f"nvidia-cutlass-dsl-libs-{part}", {"nvidia_cutlass_dsl/lib/runtime.so": part})
    [found] = findings_in(prefix)
    assert (found.code, found.severity) == ("files-shared", "warning")
    assert found.fix.endswith("--force-reinstall nvidia-cutlass-dsl-libs-cu13==1.0") and "uninstall" not in found.fix

    put_wheel(prefix, "nvidia-cutlass-dsl-libs-cu12", {"nvidia_cutlass_dsl/lib/runtime.so": "cu12"})
    [found] = findings_in(prefix)
    assert [line.partition(":")[0] for line in found.fix.splitlines()[1:]] == ["CUDA 12", "CUDA 13"]
