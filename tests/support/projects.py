"""One small project, as each format states it, and the means to import a project."""

import json
import os
import subprocess
from pathlib import Path

from envbuilder.system.textio import parse_toml
from tests.support.files import write_files
from tests.support.result import run_here
from tests.support.user import MANIFEST

CHANNEL = "https://example.org/conda-forge"

# Each asks for TensorFlow 2.10.1 and for pandas. All but the first ask for Python 3.9.
SAMPLES = {
    "requirements.txt": "# café\ntensorflow-gpu==2.10.1 \\\n    --hash=sha256:ab\npandas>=1.4  # tables\n",
    "environment.yml": """\
name: café
channels: [conda-forge]
dependencies:
  - python=3.9
  - pywin32  # [win]
  - sel(osx): appnope
  - pip:
      - tensorflow==2.10.1
      - pandas>=1.4
""",
    "export.txt": """\
# This file may be used to create an environment using:
# platform: win-64
pandas=1.4.4=py39hd77b12b_0
python=3.9.7=h6244533_1
tensorflow=2.10.1=pypi_0
vc=14.2=h21ff451_1
""",
    "table.txt": """\
# packages in environment at /home/café/envs/old:
# Name       Version    Build  Channel
pandas       1.4.4      py39hd77b12b_0
python       3.9.7      h6244533_1  conda-forge
tensorflow   2.10.1     pypi_0  pypi
""",
    "explicit.txt": f"""\
@EXPLICIT
{CHANNEL}/linux-64/python-3.9.7-h1_0.conda#0123
{CHANNEL}/linux-64/pandas-1.4.4-py39h1_0.tar.bz2
{CHANNEL}/linux-64/tensorflow-2.10.1-cuda112py39h1_0.conda
""",
    "pyproject.toml": """\
[project]
name = "cafe"
requires-python = "~=3.9.1"
dependencies = ["pandas>=1.4"]

[project.optional-dependencies]
gpu = ["tensorflow==2.10.1", "cafe[plots]"]
plots = ["matplotlib"]
""",
    "poetry.toml": """\
[tool.poetry.dependencies]
python = "~3.9"
pandas = "^1.4"
tensorflow = [{version = "2.10.1", platform = "linux"}, {version = "2.9.0", platform = "darwin"}]

[tool.poetry.group.dev.dependencies]
pytest = "*"
""",
    "setup.py": """\
from setuptools import setup

RELEASE = "2.10.1"
needed = ["pandas>=1.4"]
needed.append(f"tensorflow=={RELEASE}")
setup(name="cafe", install_requires=needed, python_requires=">=3.9.*,<3.10", extras_require={"dev": ["pytest"]})
""",
    "setup.cfg": """\
[options]
python_requires = ==3.9.*
install_requires =
    tensorflow==2.10.1  # the GPU build
    pandas>=1.4
""",
    "Pipfile": """\
[packages]
tensorflow = "==2.10.1"
pandas = {version = ">=1.4", index = "pypi"}

[dev-packages]
pytest = "*"

[requires]
python_version = "3.9"
""",
    "Pipfile.lock": json.dumps(
        {
            "_meta": {"pipfile-spec": 6, "requires": {"python_version": "3.9"}},
            "default": {"pandas": {"version": "==1.4.4"}, "tensorflow": {"version": "==2.10.1"}},
        },
        indent=4,
    ),
    "poetry.lock": """\
[[package]]
name = "pandas"
version = "1.4.4"
groups = ["main"]
dependencies = {numpy = ">=1.20"}

[[package]]
name = "numpy"
version = "1.23.5"

[[package]]
name = "tensorflow"
version = "2.10.1"

[metadata]
python-versions = "~3.9"
content-hash = "0123"
""",
    "uv.lock": """\
version = 1
requires-python = "==3.9.*"

[[package]]
name = "cafe"
version = "0.1.0"
source = { virtual = "." }
dependencies = [{ name = "pandas" }, { name = "tensorflow" }]

[[package]]
name = "pandas"
version = "1.4.4"
source = { registry = "https://example.org/simple" }

[[package]]
name = "tensorflow"
version = "2.10.1"
source = { registry = "https://example.org/simple" }
""",
    "pixi.lock": f"""\
version: 6
environments:
  default:
    channels:
    - url: {CHANNEL}/
    packages:
      osx-arm64:
      - conda: {CHANNEL}/osx-arm64/python-3.11.1-h1_0.conda
      linux-64:
      - conda: {CHANNEL}/linux-64/python-3.9.7-h1_0.conda
      - conda: {CHANNEL}/linux-64/pandas-1.4.4-py39h1_0.conda
      - pypi: https://example.org/tensorflow-2.10.1-cp39-cp39-manylinux2014_x86_64.whl
packages:
- pypi: https://example.org/tensorflow-2.10.1-cp39-cp39-manylinux2014_x86_64.whl
  name: tensorflow
  version: 2.10.1
""",
    "Dockerfile": """\
ARG RELEASE=2.10.1
FROM python:3.9-slim AS tools
FROM tensorflow/tensorflow:${RELEASE}-gpu
RUN apt-get install -y git && \\
    python -m pip install --no-cache-dir "pandas>=1.4" > /dev/null
""",
}
# With these, a list of pins is a freeze, and a conda file an export.
FROZEN = "certifi==2022.9.24\nidna==3.4\nsix==1.16.0\nurllib3==1.26.12\n"
EXPORTED = "dependencies:\n- openssl=1.1.1=h1_0\n- sqlite=3.39=h1_0\n- zlib=1.2=h1_0\n"


class Imported:
    """What `init --from` answered, and the environment that it wrote."""

    def __init__(self, result, folder):
        self.result, self.notes = result, "\n".join(result.json["notes"])
        self.document = parse_toml((folder / MANIFEST).read_text(encoding="utf-8"), MANIFEST)
        self.keys = self.document["environments"]["tf-gpu"]
        self.changes = {change["reason"]: change["lines"] for change in result.json["import"]["changes"]}

    def __getitem__(self, key):
        return self.keys.get(key)


def import_here(files, *options, path=None):
    """Write files into the working folder, and import `path` or else the first of them. No index is asked."""
    write_files(Path(), files)
    return Imported(run_here("init", "--from", path or next(iter(files)), "--offline", "--json", *options), Path())


def commit(folder, day, *names):
    """Commit files on that day, in a repository that is made if there is none."""
    variables = os.environ | {"GIT_AUTHOR_DATE": f"{day}T12:00:00Z", "GIT_CONFIG_GLOBAL": os.devnull}
    person = ["-c", "user.name=A", "-c", "user.email=a@example.org"]
    for words in (["init"], ["add", *names], [*person, "commit", "--message", "Change"]):
        subprocess.run(["git", *words], cwd=folder, env=variables, check=True, capture_output=True)
