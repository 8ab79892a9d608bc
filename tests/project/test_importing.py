"""What an import keeps, changes and leaves out, and what it says about that."""

from pathlib import Path

import pytest
from hypothesis import given

from envbuilder.project.manifest import find_manifest
from tests.support.projects import EXPORTED, FROZEN, Imported, import_here
from tests.support.properties import awkward_text, share_of_examples
from tests.support.scenarios import scenario
from tests.support.user import MANIFEST

CONDA = "[python=3.7, cudatoolkit=10.0, tensorflow-gpu=1.15, keras=2.2, ffmpeg=4.1=h123_0, pip, {pip: [-r more.txt]}]"
OLD_PROJECT = {
    "environment.yml": f"name: old\nchannels: [defaults, bioconda]\ndependencies: {CONDA}\nvariables: {{A: 1.10}}\n",
    "more.txt": "pandas>=1  # tables\nnvidia-cudnn-cu11\ntensorboard==1.15.0\n--extra-index-url https://u:p@example.org\n",
}
CONSTRAINED_PROJECT = {
    "r.txt": "pandas[xml]>=1\npandas!=1.1\nsix\nlib @ file:///b/lib-1.2-py3-none-any.whl\n-c c.txt",
    "c.txt": "pandas<2\nsix<2; os_name == 'nt'\nprotobuf<4\nwrapt==1.12\ntensorflow<2.11",
}
DUMP = f"""{EXPORTED}- python=3.7.6=h60c2a47_2
- tensorflow=2.1.0=gpu_py37h1_0
- tensorflow-base=2.1.0=gpu_py37h1_0
- tensorflow-estimator=2.1.0=py_0
- keras-gpu=2.3.1=0
- cudnn=7.6.5=cuda10.1_0
- mkl_fft=1.0.15=py37h1_0
- seaborn=0.11.2=h1_0
- seaborn-base=0.11.2=pyh1_0
- pytables=3.6.1=py37h1_0
- pywin32=227=py37h1_1
- dataclasses=0.8=pyh1_0
- pytorch=1.4.0=py3.7_cpu_0
- ffmpeg=4.3=h1_0
- pip:
  - tqdm==4.40.0
  - rich>=9
"""


def conda_file(*lines):
    return {"environment.yml": "dependencies:\n" + "".join(f"- {line}\n" for line in lines)}


# The stack


@pytest.mark.parametrize(
    ("requirements", "release"),
    [
        ("tensorflow-gpu==1.15", "1.15.0"),
        ("tensorflow==2.1.0rc1", "2.1.0"),
        ("tensorflow==2.16.0rc0", "2.16"),
        ("tensorflow-gpu==2.12.0", "2.12.0"),
        ("tensorflow[and-cuda]>=2.15\ntensorflow<2.18", "<2.18,>=2.15"),
        ("tensorflow==2.3.0\ntensorflow-gpu==2.2.0", "2.2.0"),
        ("tensorflow-cpu==2.9.*", "2.9"),
        ("tensorflow-macos==2.9.0; sys_platform == 'darwin'\ntensorflow==2.10.1", "2.10.1"),
        ("https://example.org/tensorflow_gpu-2.6.0-cp39-cp39-manylinux2010_x86_64.whl", "2.6.0"),
        ("tensorflow", None),
    ],
)
def test_the_files_release_is_kept(requirements, release):
    imported = import_here({"r.txt": requirements})
    assert (imported["tensorflow"], imported["pip"]) == (release, None)


@pytest.mark.parametrize(
    ("options", "release", "python"), [((), "2.15.1", ">=3.11"), (("--python", "3.9"), "2.10.1", "3.9")]
)
def test_a_release_for_some_pythons_holds_python_to_them(options, release, python):
    text = 'tensorflow==2.10.1; python_version < "3.11"\ntensorflow==2.15.1; python_version >= "3.11"\n'
    imported = import_here({"r.txt": text}, *options)
    assert (imported["tensorflow"], imported["python"]) == (release, python)


def test_markers_are_read_for_the_system_that_is_described():
    text = "tensorflow==2.10.1; os_name == 'nt'\ntensorflow==2.15.1; os_name != 'nt'\n"
    assert import_here({"r.txt": text}, "--os", "windows")["tensorflow"] == "2.10.1"


@pytest.mark.parametrize(("release", "asked", "given"), [("2.4.1", "3.9", "3.8"), ("1.14", "2.7", "3.6")])
def test_python_gives_way_where_the_release_has_no_wheel_for_it(release, asked, given):
    imported = import_here(conda_file(f"python={asked}", f"tensorflow={release}"))
    assert (imported["tensorflow"], imported["python"]) == (release, given)
    assert f"Python {asked}" in imported.notes and "gives way" in imported.notes


def test_another_release_frees_keras_and_python():
    imported = import_here(OLD_PROJECT, "--tf", "2.15")
    assert (imported["tensorflow"], imported["python"]) == ("2.15", "3.9")
    assert imported["pip"] == ["keras", "pandas>=1", "tensorboard"] and imported["prefer"] is None
    assert imported.changes["old-release"] == ["keras=2.2", "tensorboard==1.15.0"]


def test_a_narrower_release_frees_nothing():
    assert "keras==2.2.*" in import_here(OLD_PROJECT, "--tf", "1.15.2")["pip"]


def test_the_imported_stack_steers_the_plan(cli):
    import_here(OLD_PROJECT)
    pins = cli("plan", "--gpu", "T4", "--json").pins
    assert (pins["tensorflow"], pins["python"]) == ("1.15.5", "3.7")


# A file written by hand


def test_the_packages_reach_the_manifest():
    assert import_here(OLD_PROJECT).keys == {
        "tensorflow": "1.15",
        "python": "3.7",
        "conda": ["ffmpeg=4.1"],
        "pip": ["keras==2.2.*", "pandas>=1", "tensorboard"],
        "prefer": ["tensorboard==1.15.0"],
        "channels": ["conda-forge", "bioconda"],
        "variables": {"A": "1.10"},
    }


def test_each_line_that_is_changed_is_reported_under_its_reason():
    imported = import_here(OLD_PROJECT)
    assert imported.changes == {
        "option": ["--extra-index-url"],
        "cuda": ["cudatoolkit=10.0", "nvidia-cudnn-cu11"],
        "from-pypi": ["keras=2.2"],
        "build-string": ["ffmpeg=4.1=h123_0"],
        "installer": ["pip"],
        "follows-release": ["tensorboard==1.15.0"],
        "channel": ["defaults"],
    }
    assert all(", ".join(lines) in imported.notes for lines in imported.changes.values())


def test_nvidias_packages_that_are_no_part_of_cuda_are_kept():
    others = ["nvidia-cutlass", "nvidia-cudnn-frontend", "nvidia-nvimgcodec-cu12"]
    cuda = ["nvidia-cudnn-cu12", "nvidia-cufft", "nvidia-cuda-cccl-cu12", "nvidia-nvtx-cu12"]
    imported = import_here({"r.txt": "\n".join(others + cuda)})
    assert (imported["pip"], imported.changes["cuda"]) == (others, cuda)


def test_a_plain_file_keeps_the_first_format():
    assert import_here({"r.txt": "tensorflow==2.10.1\npandas\n"}).document["version"] == 1


def test_no_login_is_shown_or_kept():
    text = (
        "FROM a\nRUN conda install -c https://u:secret@example.org b && pip install -i https://u:secret@example.org c"
    )
    assert "secret" not in import_here({"Dockerfile": text}).result.text + Path(MANIFEST).read_text()


@pytest.mark.parametrize("files", [OLD_PROJECT, {"e.yml": DUMP}])
def test_importing_again_changes_nothing(files):
    import_here(files)
    assert import_here(files).result.json["files"] == []


def test_constraints_narrow_the_packages_that_they_name_and_their_other_pins_are_preferred():
    imported = import_here(CONSTRAINED_PROJECT)
    assert imported["pip"] == ["pandas[xml]!=1.1,<2,>=1", "six", 'six<2; os_name == "nt"', "lib==1.2"]
    assert (imported["tensorflow"], imported["prefer"]) == ("<2.11", ["wrapt==1.12"])
    assert imported.changes["constraint"] == ["protobuf<4", "wrapt==1.12"]


@share_of_examples(0.25)
@given(value=awkward_text(without=["\x85", "\u2028"]))
def test_a_variables_value_stays_text(value):
    Path(MANIFEST).unlink(missing_ok=True)
    quoted = value.encode("unicode_escape").decode().replace('"', '\\"')
    import_here({"e.yml": f'dependencies: [six]\nvariables: {{A: "{quoted}"}}\n'})
    assert find_manifest().spec("tf-gpu").variables == {"A": value}


@pytest.mark.parametrize("channels", ["[defaults, conda-forge]", "[conda-forge, anaconda]", "[]"])
def test_a_python_packages_pin_for_anacondas_channel_is_preferred_from_pypi(channels):
    in_conda = ["scipy=1.4", "six", "gdal=3.0.2", "hdf5=1.10.4", "other::lib=1.0.0"]
    packages = ", ".join(["json5=0.9.1", "pytables==3.6.1", "numpy=1.17.4", *in_conda])
    imported = import_here({"e.yml": f"channels: {channels}\ndependencies: [{packages}]"})
    assert (imported["pip"], imported["conda"]) == (["json5", "tables"], ["numpy=1.17", *in_conda])
    assert imported["prefer"] == ["json5==0.9.1", "tables==3.6.1", "numpy==1.17.4"]
    assert imported.changes["anaconda-pin"] == ["json5=0.9.1", "pytables==3.6.1"]


def test_a_pin_for_conda_forge_stays():
    imported = import_here({"e.yml": "channels: [conda-forge]\ndependencies: [json5=0.9.1, numpy=1.17.5]"})
    assert imported["conda"] == ["json5=0.9.1", "numpy=1.17.5"]


@scenario
def from_anaconda(user, registry):
    """A file for Anaconda's channel that was imported with an index, which has one of its two packages."""
    registry.add_wheel("same", "1.0.0")
    user.write("e.yml", "channels: [defaults]\ndependencies: [same=1.0.0, program=1.9.0]\n")
    return Imported(user("init", "--from", "e.yml", "--json"), user.project)


def test_a_pin_that_the_index_lacks_stays_in_conda(from_anaconda):
    assert (from_anaconda["pip"], from_anaconda["conda"]) == (["same"], ["program=1.9.0"])
    assert from_anaconda.changes["anaconda-pin"] == ["same=1.0.0"]


# Dumps and freezes


def test_a_dumps_python_packages_are_asked_for_by_name_and_preferred_by_version():
    imported = import_here({"e.yml": DUMP})
    windows = '; sys_platform == "win32"'
    assert imported["pip"] == ["keras==2.3.1", "seaborn", "tables", f"pywin32{windows}", "tqdm", "rich>=9"]
    versions = ["tensorflow-estimator==2.1.0", "seaborn==0.11.2", "tables==3.6.1", f"pywin32==227{windows}"]
    assert imported["prefer"] == [*versions, "tqdm==4.40.0"]
    assert (imported["tensorflow"], imported["python"], imported["conda"]) == ("2.1.0", "3.7", ["ffmpeg"])


def test_every_line_of_a_dump_is_kept_or_reported():
    reported = {line for lines in import_here({"e.yml": DUMP}).changes.values() for line in lines}
    listed = {line.strip("- ") for line in DUMP.splitlines() if "=" in line}
    assert sorted(line.partition("=")[0] for line in listed - reported) == [
        "python",
        "rich>",
        "tensorflow",
        "tensorflow-base",
    ]


def test_without_build_strings_libraries_are_known_by_name():
    names = ("openssl=1.1", "tk=8.6", "xz=5.2", "libpng=1.6", "librosa=0.9.2", "yaml=0.2.5", "pyyaml=6.0", "vc=14.2")
    assert import_here(conda_file(*names))["prefer"] == ["librosa==0.9.2", "pyyaml==6.0"]


@pytest.mark.parametrize(
    ("release", "keras"), [("2.3.0", "Keras==2.9.0"), ("2.9.1", "keras"), ("2.16.1", "Keras==2.9.0")]
)
def test_a_freezes_keras_is_pinned_unless_the_release_decides_it(release, keras):
    assert import_here({"r.txt": f"{FROZEN}tensorflow=={release}\nKeras==2.9.0\n"})["pip"][-1] == keras


def test_a_freeze_from_conda_loses_its_build_folders_and_condas_own_packages():
    lines = "mkl-fft==1.3\nconda==4.9\nnumpy @ file:///build/work\npandas @ file:///b/pandas-1.4.4-py3-none-any.whl\n"
    imported = import_here({"r.txt": FROZEN + lines})
    assert (imported["pip"][4:], imported["prefer"][4:]) == (["numpy", "pandas"], ["pandas==1.4.4"])


def test_a_few_pins_are_no_freeze():
    assert import_here({"r.txt": "six==1.16.0\nnumpy==1.19.5\n"}).keys == {"pip": ["six==1.16.0", "numpy==1.19.5"]}


@scenario
def confirmed(user, registry):
    """A dump that was imported with an index, which has its packages in other versions or not at all."""
    for name, version in (("same", "1.0"), ("near", "3.4.2.16"), ("near", "3.4.9"), ("stranger", "0.1")):
        registry.add_wheel(name, version)
    registry.add_wheel("later", "1.0", tag="cp310-cp310-manylinux2014_x86_64")
    registry.add_wheel("elsewhere", "1.0", tag="py3-none-win_amd64")
    registry.add_file("compiled", "compiled-1.3.2.tar.gz", b"")
    registry.add_wheel("compiled", "1.3.4", tag="cp39-cp39-manylinux2014_x86_64")
    names = ("compiled=1.3.2", "same=1.0", "near=3.4.2", "stranger=4.3", "later=1.0", "elsewhere=1.0", "absent=1.0")
    user.write("e.yml", EXPORTED + "- python=3.9\n" + "".join(f"- {name}=py_0\n" for name in names))
    return Imported(user("init", "--from", "e.yml", "--json"), user.project)


def test_what_the_index_lacks_is_left_out(confirmed):
    assert confirmed["pip"] == ["compiled", "same", "near", "later"]
    assert confirmed.changes["not-on-index"] == ["absent=1.0=py_0", "elsewhere=1.0=py_0", "stranger=4.3=py_0"]


def test_only_versions_that_can_be_installed_are_preferred(confirmed):
    assert confirmed["prefer"] == ["compiled==1.3.4", "same==1.0", "near==3.4.2.16"]
    assert confirmed.changes["version-missing"] == ["later=1.0=py_0"]
