"""catalog: scanning and adding releases of PyTorch and JAX."""

import json

import pytest

from envbuilder.catalog.requirements import asked_on, merged
from tests.support.archives import wheel
from tests.support.binaries import elf, fatbin, jax_pjrt_files, jax_plugin_files, tensorflow_files, torch_files
from tests.support.scenarios import scenario

X86, ARM = "manylinux_2_28_x86_64", "manylinux_2_28_aarch64"
ON_LINUX = '; platform_system == "Linux"'
CUBLAS = {"nvidia/cu13/lib/libcublas.so.13": elf({".nv_fatbin": fatbin([75, 80])})}


def torch_requires(cudnn):
    return [
        "sympy>=1.13",
        f"cuda-toolkit[cublas]==13.7.1{ON_LINUX}",
        f"nvidia-cudnn-cu13=={cudnn}{ON_LINUX}",
        'triton==9; python_version < "3.14"',
        'optree; extra == "optree"',
    ]


def offer_torch(registry):
    """Two patches of a new minor, with a cuBLAS that is named only through cuda-toolkit, and a CPU build for ARM."""
    registry.reset()
    for version, cudnn, date in (("2.40.0", "9.50.0.1", "2026-01-05"), ("2.40.1", "9.51.0.1", "2026-02-05")):
        for python in ("cp313-cp313", "cp314-cp314", "cp315-cp315t"):
            registry.add_wheel("torch", version, torch_requires(cudnn), torch_files(), f"{python}-{X86}", date=date)
    registry.add_wheel("torch", "2.40.1", (), torch_files(cuda=None), f"cp313-cp313-{ARM}")
    pins = ['nvidia-cublas==13.9.0.2.*; extra == "cublas"', 'nvidia-cufft==12.9.*; extra == "cufft"']
    registry.add_wheel("cuda-toolkit", "13.7.1", pins)
    registry.add_wheel("nvidia-cublas", "13.9.0.2", (), CUBLAS, f"py3-none-{X86}")


def shown(run, framework, version):
    return run("catalog", "show", "--framework", framework, version, "--json").json[framework]


def whole_downloads(registry):
    whole = [path for path, headers in registry.requests if path.endswith(".whl") and "Range" not in headers]
    return ["-".join(path.split("/")[-1].split("-")[:2]) for path in whole]


@scenario
def torch_updated(user, registry):
    offer_torch(registry)
    user("catalog", "update", "--framework", "torch", "2.40")
    downloads = whole_downloads(registry)
    return downloads, shown(user, "torch", "2.40"), user("catalog", "list", "--json").json["libraries"]


def test_only_the_last_patch_of_torch_and_its_libraries_are_downloaded(torch_updated):
    downloads, _, _ = torch_updated
    assert downloads == ["torch-2.40.1", "nvidia_cublas-13.9.0.2"]


def test_an_earlier_patch_has_its_own_pins_and_the_code_of_the_last(torch_updated):
    _, builds, _ = torch_updated
    assert [(each["version"], each["cudnn"], each["inherits"], each["sass"]) for each in builds] == [
        ("2.40.1", "9.51.0.1", None, ["75", "80", "90"]),
        ("2.40.0", "9.50.0.1", "2.40.1", ["75", "80", "90"]),
    ]


def test_a_row_holds_what_a_gpu_install_asks_for_and_nothing_else(torch_updated):
    _, (build, _), _ = torch_updated
    assert build["python"] == ["3.13", "3.14"]
    assert build["requires"] == [
        "cuda-toolkit==13.7.1",
        "nvidia-cublas==13.9.0.2",
        "nvidia-cudnn-cu13==9.51.0.1",
        "sympy>=1.13",
        'triton==9; python_version < "3.14"',
    ]


def test_a_cublas_belongs_to_the_cuda_that_pins_it(torch_updated):
    _, _, libraries = torch_updated
    assert [each["cuda"] for each in libraries if each["version"] == "13.9.0.2"] == ["13.7"]


@pytest.mark.slow
def test_a_second_update_reads_only_the_wheel_that_has_no_row(torch_updated, user, registry):
    requests = user("catalog", "update", "--framework", "torch", "2.40").requests
    assert {path.split("/")[-1] for path in requests if path.endswith(".whl")} == {
        f"torch-2.40.1-cp313-cp313-{ARM}.whl"
    }


@pytest.mark.slow
def test_an_index_that_sends_no_parts_gives_the_same_rows(user, registry):
    offer_torch(registry)
    registry.faults = {name: ["no-range"] * 9 for name in registry.files}
    user("catalog", "update", "--framework", "torch", "2.40")
    assert [each["cudnn"] for each in shown(user, "torch", "2.40")] == ["9.51.0.1", "9.50.0.1"]
    assert "torch-2.40.0" in whole_downloads(registry) and list(user.store.rglob("*.whl")) == []


@pytest.mark.slow
def test_a_torch_that_the_index_lacks_is_refused_with_its_newest(torch_updated, user):
    assert "its newest is 2.40.1" in user("catalog", "update", "--framework", "torch", "2.41", status=1).said


@scenario
def jax_updated(user, registry):
    """The index has a whole release for both processors, and a later one without its plugin."""
    registry.reset()
    for version in ("0.40.0", "0.40.1"):
        registry.add_wheel("jax", version, ["numpy>=2", "jaxlib>=0.39", 'jaxlib==0.39; extra == "cuda13"'])
    for platform in (X86, ARM):
        tag = f"cp313-cp313-{platform}"
        registry.add_wheel("jaxlib", "0.40.0", ["numpy>=2.1"], tag=tag)
        registry.add_wheel("jaxlib", "0.40.1", tag=tag)
        files = jax_plugin_files() if platform == X86 else jax_plugin_files(cuda=0)
        registry.add_wheel("jax-cuda13-plugin", "0.40.0", ['nvidia-cudnn-cu13>=9.11; extra == "with_cuda"'], files, tag)
        registry.add_wheel("jax-cuda13-pjrt", "0.40.0", (), jax_pjrt_files(), f"py3-none-{platform}")
    user("catalog", "update", "--framework", "jax", "0.40")
    return shown(user, "jax", "0.40")


def test_a_whole_release_of_jax_gets_a_row_for_each_processor(jax_updated):
    facts = {(each["platform"], each["version"], each["cuda"], each["cudnn"], each["code"]) for each in jax_updated}
    code = "SASS 75 80 90; PTX 90 (ISA 8.5)"
    assert facts == {(platform, "0.40.0", "13.4", "9.12.0", code) for platform in ("linux-64", "linux-aarch64")}


def test_the_parts_of_jax_get_one_version_and_their_bounds_are_joined(jax_updated):
    own = [f"{name}==0.40.0" for name in ("jax-cuda13-pjrt", "jax-cuda13-plugin", "jaxlib")]
    assert jax_updated[0]["requires"] == [*own, "numpy>=2.1", "nvidia-cudnn-cu13>=9.11"]


@pytest.fixture
def downloaded(tmp_path):
    def write(name, version, content, platform=X86):
        filename, data = wheel(name, version, (), content, f"cp313-cp313-{platform}")
        (tmp_path / filename).write_bytes(data)
        return filename

    return write


def test_torch_is_judged_by_its_own_kernels_in_its_main_library(cli, downloaded):
    found = cli("catalog", "scan", downloaded("torch", "2.40.0", torch_files(linked_in=[35, 61])), "--json").json
    assert (found["code"]["sass"], found["cuda"], len(found["binaries"])) == ("75 80 90", "13.2", 2)


@pytest.mark.parametrize(("option", "cuda"), [((), "13.2"), (("--framework", "jax"), "13.4")])
def test_an_environment_is_scanned_as_its_first_framework_or_the_one_named(cli, tmp_path, option, cuda):
    labels = {f"{name}-1.0.dist-info/METADATA": b"" for name in ("torch", "jax_cuda13_plugin")}
    for name, data in (torch_files() | jax_plugin_files() | labels).items():
        (tmp_path / "env/lib" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "env/lib" / name).write_bytes(data)
    assert cli("catalog", "scan", "env", *option, "--json").json["cuda"] == cuda


def test_a_scan_takes_the_place_of_a_documented_build(cli, downloaded):
    cli("catalog", "add", downloaded("torch", "2.14.1+cu126", torch_files(cuda="12.6")))
    grades = {each["platform"]: each["grade"] for each in shown(cli, "torch", "2.14.1+cu126")}
    assert grades == {"linux-64": "scanned", "linux-aarch64": "documented", "win-64": "documented"}


@pytest.mark.parametrize(
    ("name", "content", "platform", "reason"),
    [
        ("torch", torch_files(cuda=None), X86, "no CUDA build"),
        ("jax-cuda13-pjrt", jax_pjrt_files(), X86, "jax-cuda13-plugin"),
        ("tensorflow", tensorflow_files(), ARM, "linux-64 and win-64 only"),
    ],
)
def test_what_cannot_be_a_row_is_refused(cli, downloaded, own_home, name, content, platform, reason):
    assert reason in cli("catalog", "add", downloaded(name, "9.0.0", content, platform), status=2).said
    assert not (own_home / "catalog.json").exists()


def test_the_users_file_gets_the_second_format_only_with_another_framework(cli, downloaded, own_home):
    formats = []
    for name, content in (("tensorflow", tensorflow_files()), ("jax-cuda13-plugin", jax_plugin_files())):
        cli("catalog", "add", downloaded(name, "9.0.0", content))
        formats.append(json.loads((own_home / "catalog.json").read_text())["version"])
    assert formats == [1, 2]
    assert [len(shown(cli, framework, "9.0")) for framework in ("tensorflow", "jax")] == [1, 1]


def test_another_frameworks_version_gets_the_flag_that_shows_it(cli):
    assert "--framework jax" in cli("catalog", "show", "0.6", status=2).said


@pytest.mark.parametrize(
    ("marker", "left"),
    [
        ('sys_platform == "linux"', ["a>=1"]),
        ('platform_machine == "aarch64"', []),
        ('python_version < "3.9"', []),
        ('os_name == "posix" and python_version > "3.10"', ['a>=1; python_version >= "3.11"']),
        ('python_version == "3.11"', ['a>=1; python_version >= "3.11" and python_version < "3.12"']),
    ],
)
def test_a_marker_is_reduced_to_the_pythons_that_it_singles_out(marker, left):
    assert asked_on([f"A (>=1); {marker}"], "linux-64", ["3.10", "3.11", "3.12"]) == left


def test_merging_keeps_each_bound_that_says_something():
    assert merged(["a>=1,<3", "a>=1.0", "a>=2,!=2.1", "b"]) == ["a!=2.1,<3,>=2", "b"]


def test_a_misspelt_framework_gets_the_nearest(cli):
    assert "torch" in cli("catalog", "list", "--framework", "troch", status=2).said.partition("hint")[2]
