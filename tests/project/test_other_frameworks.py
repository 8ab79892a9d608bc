"""Importing projects that have PyTorch or JAX, alone or beside TensorFlow."""

import shlex
from pathlib import Path

import pytest

from envbuilder.project.manifest import find_manifest
from tests.support.files import write_files
from tests.support.projects import CHANNEL, EXPORTED, FROZEN, commit, import_here

INDEX = "https://example.org/pytorch/whl"
JAX_PAGE = "https://example.org/jax-releases/jax_cuda_releases.html"
PROJECT = '[project]\nname = "own"\n'
# Each asks for torch 2.0.1, in a build from somewhere other than PyPI, and for torchvision.
SAMPLES = {
    "requirements.txt": f"--extra-index-url {INDEX}/cu117\ntorch==2.0.1+cu117\ntorchvision==0.15.2+cu117\n",
    "links.txt": f"torch==2.0.1+cpu -f {INDEX}/torch_stable.html\ntorchvision\n",
    "wheels.txt": f"{INDEX}/cu117/torch-2.0.1%2Bcu117-cp310-cp310-linux_x86_64.whl\n"
    f"torchvision @ {INDEX}/cu117/torchvision-0.15.2%2Bcu117-cp310-cp310-linux_x86_64.whl\n",
    "environment.yml": "channels: [pytorch, nvidia, defaults]\n"
    "dependencies: [pytorch::pytorch=2.0.1, pytorch-cuda=11.7, pytorch::torchvision=0.15.2]\n",
    "cpu.yml": "channels: [pytorch]\ndependencies: [pytorch=2.0.1, torchvision, cpuonly]\n",
    "explicit.txt": f"@EXPLICIT\n{CHANNEL}/linux-64/pytorch-2.0.1-py3.10_cuda11.7_cudnn8.5.0_0.tar.bz2\n"
    f"{CHANNEL}/linux-64/torchvision-0.15.2-cuda117_0.tar.bz2\n{CHANNEL}/linux-64/torchtriton-2.0.0-py310.tar.bz2\n",
    "uv.toml": f"""{PROJECT}dependencies = ["torch==2.0.1", "torchvision"]
[tool.uv]
sources = {{torch = {{index = "own"}}, torchvision = [{{index = "own"}}]}}
index = [{{name = "own", url = "{INDEX}/cu117", explicit = true}}]
""",
    "poetry.toml": f"""[tool.poetry]
dependencies = {{torch = {{version = "2.0.1+cu117", source = "own"}}, torchvision = "*"}}
source = [{{name = "own", url = "{INDEX}/cu117/"}}]
""",
    "Pipfile": f"""source = [{{name = "own", url = "{INDEX}/cu117"}}]
packages = {{torch = {{version = "==2.0.1", index = "own"}}, torchvision = "*"}}
""",
    "setup.py": 'from setuptools import setup\nsetup(install_requires=["torch==2.0.1+cu117", "torchvision"])\n',
    "uv.lock": f"""version = 1
package = [
    {{name = "own", source = {{virtual = "."}}, dependencies = [{{name = "torchvision"}}]}},
    {{name = "torch", version = "2.0.1+cu117", source = {{registry = "{INDEX}/cu117"}}}},
    {{name = "torchvision", version = "0.15.2+cu117", source = {{registry = "{INDEX}/cu117"}}}},
]
""",
    "Dockerfile": "FROM pytorch/pytorch:2.0.1-cuda11.7-cudnn8-runtime\nRUN pip install torch\n",
    "pip.Dockerfile": f"FROM ubuntu\nRUN pip install torch==2.0.1 torchvision --index-url {INDEX}/cu117\n",
}


def stack_of(imported):
    return {key: imported[key] for key in ("frameworks", "tensorflow", "torch", "jax") if imported[key]}


@pytest.mark.parametrize("name", SAMPLES)
def test_every_format_gives_the_release_and_leaves_the_build_to_envbuilder(name):
    imported = import_here({name: SAMPLES[name]})
    assert stack_of(imported) == {"frameworks": ["torch"], "torch": "2.0.1"}
    assert imported["pip"][0].startswith("torchvision") and not imported["conda"] and not imported["channels"]
    assert not any(text in str(imported.keys) for text in ("+c", "example.org", "triton"))
    assert imported.changes.keys() & {"variant", "own-index"}
    assert not imported.changes.keys() & {"option", "other-index", "uv-setting"}


@pytest.mark.parametrize(
    ("lines", "stack", "pip"),
    [
        ("jax", {"frameworks": ["jax"]}, None),
        (f"-f {JAX_PAGE}\njax[cuda12_pip]==0.4.30\njaxlib==0.4.30", {"frameworks": ["jax"], "jax": "0.4.30"}, None),
        ("jax\njaxlib==0.4.30+cuda12.cudnn89\njax-cuda12-plugin", {"frameworks": ["jax"], "jax": "0.4.30"}, None),
        ("flax\ntensorboard==2.16.2", {"frameworks": ["jax"]}, ["flax", "tensorboard==2.16.2"]),
        ("lightning\nkeras", {"frameworks": ["torch"]}, ["lightning", "keras"]),
        ("transformers[torch]", {"frameworks": ["torch"]}, ["transformers[torch]"]),
        ("torch>=2\ntf-keras", {"frameworks": ["tensorflow", "torch"], "torch": ">=2"}, ["tf-keras"]),
        ("tensorflow\njax\ntimm", {"frameworks": ["tensorflow", "torch", "jax"]}, ["timm"]),
        ("tensorflow\ntorch==2.5.1+cpu", {"torch": "2.5.1+cpu"}, None),
        ("torch\njax[cpu]", {"frameworks": ["torch"], "jax": "cpu"}, None),
        ("torch; sys_platform == 'darwin'\npandas", {}, ["pandas"]),
        ("transformers\npandas", {}, ["transformers", "pandas"]),
    ],
)
def test_a_project_gets_the_frameworks_that_it_needs(lines, stack, pip):
    imported = import_here({"r.txt": lines})
    assert (stack_of(imported), imported["pip"]) == (stack, pip)


def test_another_index_is_still_reported_as_one():
    imported = import_here({"r.txt": "-f https://u:secret@example.org/whl/torch-2.0.0+cu118.html\ntorch\n"})
    assert imported.changes == {"option": ["-f"]}


def test_no_login_in_the_address_of_pytorchs_index_is_shown():
    imported = import_here({"r.txt": "-i https://u:secret@example.org/whl/cu118\ntorch\n"})
    assert imported.changes == {"own-index": ["-i .../whl/cu118"]}


def test_torchvisions_pin_is_only_preferred_where_torchs_decides_it():
    imported = import_here({"r.txt": "torch==2.0.0\ntorchvision==0.15.0"})
    assert (imported["pip"], imported["prefer"]) == (["torchvision"], ["torchvision==0.15.0"])


def test_of_the_releases_that_a_lock_has_for_conflicting_extras_the_newest_that_fits_counts(cli):
    versions = ("2.0.1", "2.7.1+cu126", "2.7.1+cpu", "2.13.0")
    packages = "".join(f'{{name = "torch", version = "{each}", source = {{registry = "a"}}}},' for each in versions)
    files = {
        "uv.lock": f"version = 1\npackage = [{packages}]",
        "pyproject.toml": f'{PROJECT}dependencies = ["torch<2.8"]',
    }
    assert import_here(files)["torch"] == "2.7.1"
    assert cli("check", "uv.lock", "--gpu", "T4", "--json").pins["torch"] == "2.7.1+cu126"


def test_a_freeze_loses_what_torch_brings():
    lines = "torch==2.4.1\ntorchvision==0.19.1\ntriton==3.0.0\nnvidia-nccl-cu12==2.20.5\nnvidia-nvtx-cu12==12.1.105\n"
    imported = import_here({"r.txt": FROZEN + lines})
    assert (imported["torch"], imported["pip"][4:]) == ("2.4.1", ["torchvision"])
    assert imported["prefer"][4:] == ["torchvision==0.19.1"] and imported.changes["torch"] == ["triton==3.0.0"]


@pytest.mark.parametrize(
    ("lines", "stack"),
    [
        ("", {"frameworks": ["jax"], "jax": "0.4.30"}),
        ("tensorflow==2.12.1", {"tensorflow": "2.12.1"}),
        ("tensorflow==2.17.1", {"tensorflow": "2.17.1", "jax": "0.4.30+cpu"}),
        (
            "tensorflow==2.17.1\njax-cuda12-plugin==0.4.30",
            {"frameworks": ["tensorflow", "jax"], "tensorflow": "2.17.1", "jax": "0.4.30"},
        ),
    ],
)
def test_a_frozen_jax_without_its_plugin_gets_the_gpu_only_if_it_is_alone(lines, stack):
    imported = import_here({"r.txt": f"{FROZEN}jax==0.4.30\njaxlib==0.4.30\n{lines}"})
    assert stack_of(imported) == stack and "jax" not in " ".join(imported["pip"])


def test_a_dumps_torch_for_cpus_stays_there_beside_tensorflow():
    lines = ("tensorflow-gpu=2.4.1=h1_0", "pytorch=1.10.1=py3.7_cpu_0", "pytorch-mutex=1.0=cpu")
    imported = import_here({"e.yml": EXPORTED + "".join(f"- {line}\n" for line in lines)})
    assert imported["torch"] == "1.10.1+cpu" and imported.changes["on-cpu"] == list(lines[1:])


@pytest.mark.parametrize(
    ("image", "stack", "pip"),
    [
        ("example.org/nvidia/pytorch:24.01-py3", {"frameworks": ["torch"]}, ["torchvision"]),
        ("example.org/nvidia/jax:24.04-py3", {"frameworks": ["jax"]}, None),
        (
            "tensorflow/tensorflow:2.20.0\nRUN pip install torch==2.10.0",
            {"tensorflow": "2.20.0", "torch": "2.10.0"},
            None,
        ),
    ],
)
def test_an_image_stands_for_its_framework(image, stack, pip):
    imported = import_here({"Dockerfile": f"FROM {image}\n"})
    assert stack.items() <= stack_of(imported).items() and imported["pip"] == pip


WITH_EXTRAS = f"""{PROJECT}dependencies = ["torch>=2.8"]
optional-dependencies = {{tf = ["tensorflow==2.20.0", "tensorpack"]}}
"""


def test_of_extras_for_several_builds_that_for_the_newest_cuda_is_taken():
    extras = 'cpu = ["torch"], cu118 = ["torch<2.8"], cu128 = ["torch>=2.7"]'
    assert import_here({"p.toml": f"{PROJECT}optional-dependencies = {{{extras}}}"}).changes["extra"] == ["cu128"]


def test_an_extra_with_another_framework_is_left_out():
    imported = import_here({"p.toml": WITH_EXTRAS})
    assert stack_of(imported) == {"frameworks": ["torch"], "torch": ">=2.8"} and imported.changes["optional"] == ["tf"]


def test_the_extra_of_a_framework_that_the_command_line_names_is_taken():
    imported = import_here({"p.toml": WITH_EXTRAS}, "--framework", "tensorflow", "--framework", "torch")
    assert (imported["tensorflow"], imported["pip"], imported.changes) == ("2.20.0", ["tensorpack"], {"extra": ["tf"]})


def test_a_framework_that_the_command_line_leaves_out_is_reported():
    imported = import_here({"r.txt": "tensorflow==2.20.0\njax==0.6.2"}, "--framework", "jax")
    assert stack_of(imported) == {"frameworks": ["jax"], "jax": "0.6.2"}
    assert imported.changes == {"other-framework": ["tensorflow==2.20.0"]}


def test_a_version_on_the_command_line_adds_its_framework():
    assert import_here({"r.txt": "tensorflow"}, "--torch", "2.10")["frameworks"] == ["tensorflow", "torch"]


def test_another_release_frees_its_companions_and_python():
    files = {"e.yml": "dependencies: [python=3.8, pytorch=1.7.0, torchvision=0.8.1, {pip: [einops==0.3.0]}]"}
    imported = import_here(files, "--torch", "2.7")
    assert (imported["torch"], imported["python"], imported["pip"]) == ("2.7", "3.9", ["torchvision", "einops==0.3.0"])


@pytest.mark.parametrize(("line", "way_out"), [("torch==1.4.0", "--torch 1.7"), ("jax==0.3.25", "--jax 0.4.26")])
def test_a_release_that_is_too_old_is_kept_with_the_way_out(cli, line, way_out):
    imported = import_here({"r.txt": line})
    assert line.partition("==")[2] in imported.keys.values() and way_out in imported.notes
    assert way_out.split()[1] in cli("plan", "--gpu", "T4", "--driver", "535.104.05", status=1).said


@pytest.mark.parametrize(
    ("lines", "way_out"),
    [
        ("tensorflow==2.12.0\njax==0.4.13", "--jax 0.4.13+cpu"),
        ("tensorflow==2.14.0\njax==0.4.16", "--jax 0.4.18+cpu"),  # PyPI has no jaxlib 0.4.16
        ("tensorflow==2.4.0\ntorch==1.4.0", "--torch 1.4.0+cpu"),
        ("tensorflow==2.4.0\ntorch<1.5", "--torch '<1.5+cpu'"),
        ("torch==1.4.0\njax==0.4.30", "--torch 1.4.0+cpu"),
    ],
)
def test_beside_another_framework_the_way_out_is_the_cpu(cli, lines, way_out):
    assert f"`{way_out}`" in import_here({"r.txt": lines}).notes
    import_here({"r.txt": lines}, *shlex.split(way_out))
    assert "framework-on-cpu" in cli("plan", "--gpu", "T4", "--driver", "535.104.05", "--json").codes()


def test_of_two_that_are_too_old_one_keeps_the_gpu():
    notes = import_here({"r.txt": "torch==1.4.0\njax==0.2.9"}).notes
    assert "`--torch 1.7.0`" in notes and "`--jax 0.4.13+cpu`" in notes


def test_a_pinned_release_dates_a_project():
    imported = import_here({"r.txt": "torch==2.0.0"})
    assert imported["as_of"] == "2023-04-29" and "after PyTorch 2.0.0" in imported.notes


def test_an_open_jax_of_an_old_project_moves_its_date_to_the_first_that_can_be_built():
    write_files(Path(), {"r.txt": "jax\n"})
    commit(Path(), "2022-08-01", "r.txt")
    assert "after JAX 0.4.26" in import_here({}, path="r.txt").notes


def test_of_files_for_different_frameworks_the_customary_one_is_imported():
    files = {"requirements.txt": "torch\n", "requirements-tf.txt": "tensorflow==2.15.1\n"}
    assert stack_of(import_here(files, path=".")) == {"frameworks": ["torch"]}


def test_a_local_package_brings_its_framework():
    files = {"r.txt": "-e .\n", "pyproject.toml": f'{PROJECT}dependencies = ["flax"]\n'}
    assert stack_of(import_here(files)) == {"frameworks": ["jax"]}


def test_a_followed_file_gives_the_stack(cli):
    imported = import_here({"pyproject.toml": SAMPLES["uv.toml"]})
    assert stack_of(imported) == {} and imported["follow"] == "pyproject.toml"
    pins = cli("plan", "--gpu", "T4", "--driver", "535.104.05", "--json").pins
    assert (pins["tensorflow"], pins["torch"]) == (None, "2.0.1")


def test_a_followed_group_may_bring_torch_to_a_project_without():
    text = f'{PROJECT}dependencies = ["jax"]\n[dependency-groups]\ntest = ["torch==2.10.0+cu128", "jax"]\n'
    import_here({"pyproject.toml": text})
    assert [each.text for each in find_manifest().spec("tf-gpu").pip] == ["torch==2.10.0"]


@pytest.mark.parametrize("name", ["requirements.txt", "environment.yml"])
def test_importing_again_changes_nothing(name):
    import_here({name: SAMPLES[name]})
    assert import_here({name: SAMPLES[name]}).result.json["files"] == []


def test_the_report_has_each_framework():
    report = import_here({"r.txt": "torch==2.7.1\njax"}).result.json["import"]
    assert [report[key] for key in ("frameworks", "tensorflow", "torch", "jax")] == [
        ["torch", "jax"],
        None,
        "2.7.1",
        None,
    ]
