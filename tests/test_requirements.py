"""Requirements, constraints and markers mean what they would on the target."""

import itertools
import random

import pytest
from packaging.specifiers import SpecifierSet

from envbuilder.model.specifiers import implies, overlap
from tests.support.release import write_files

WHEEL = "tensorflow-2.10.0-cp310-cp310-manylinux_2_17_x86_64.whl"
BY_SYSTEM = "tensorflow==2.10.1; sys_platform == 'win32'\ntensorflow==2.15.1; platform_system == 'Linux'\n"
BY_PYTHON = 'tensorflow==2.10.1; python_version < "3.11"\ntensorflow==2.15.1; python_version >= "3.11"\n'


@pytest.mark.parametrize(
    ("requirements", "options", "release"),
    [
        ("tensorflow==2.10.1; sys_platform == 'linux'", [], "2.10.1"),
        (BY_SYSTEM, ["--os", "windows"], "2.10.1"),
        (BY_SYSTEM, ["--os", "linux"], "2.15.1"),
        (BY_PYTHON, ["--python", "3.9"], "2.10.1"),
        (BY_PYTHON, [], "2.15.1"),
        ('tensorflow<2.9; python_version < "3.10"', [], "2.8.4"),
        ("tensorflow-macos; platform_machine == 'arm64'\ntensorflow~=2.9.0; platform_machine != 'arm64'", [], "2.9.3"),
        (f"tensorflow @ file:///x/{WHEEL}", [], "2.10.0"),
        (f"tensorflow @ https://example.org/{WHEEL}#sha256=ab", [], "2.10.0"),
        (f"https://example.org/{WHEEL}", [], "2.10.0"),
        (f"./wheels/{WHEEL}", [], "2.10.0"),
        ("tensorflow @ git+https://example.org/tensorflow", ["--tf", "2.12.1"], "2.12.1"),
        ("-c constraints.txt\ntensorflow", [], "2.10.1"),
        ("tensorflow>=2\n--constraint=constraints.txt", [], "2.10.1"),
        ("TensorFlow>=2.8\ntensorflow<2.12,!=2.11.*", [], "2.10.1"),
        ("tensorflow\n-c wheel.txt", [], "2.10.0"),
        ('tensorflow==2.10.1; python_version ~= "3"', [], "2.10.1"),
        ("tensorflow===2.9.1", [], "2.9.1"),
    ],
)
def test_check_judges_the_release_that_would_be_installed(cli, tmp_path, requirements, options, release):
    write_files(tmp_path, {"wheel.txt": f"tensorflow @ file:///x/{WHEEL}"})
    write_files(tmp_path, {"r.txt": requirements, "constraints.txt": "tensorflow==2.10.1\ntensorflow-gpu==1.15\n"})
    assert cli("check", "r.txt", "--gpu", "T4", *options, "--json").json["pins"]["tensorflow"] == release


@pytest.mark.parametrize(
    "requirements",
    ["tensorflow @ file:///build/work", "tensorflow; sys_platform == 'darwin'", "-c https://example.org/c"],
)
def test_check_does_not_guess_a_release(cli, tmp_path, requirements):
    write_files(tmp_path, {"r.txt": requirements})
    cli("check", "r.txt", "--gpu", "T4", status=2)


@pytest.mark.parametrize(
    ("constraint", "code"), [("", "dependency-unpinned"), ("numpy<2", None), ("numpy==2.2", "dependency-out-of-range")]
)
def test_a_constraint_on_a_dependency_counts(cli, tmp_path, constraint, code):
    write_files(tmp_path, {"r.txt": "tensorflow==2.10.1\n-c c.txt", "c.txt": constraint})
    result = cli("check", "r.txt", "--gpu", "T4", "--json", status=1 if code == "dependency-out-of-range" else 0)
    assert result.codes("error", "warning") == ([code] if code else [])


def test_requirements_that_contradict_each_other_are_broken(cli, tmp_path):
    write_files(tmp_path, {"r.txt": "tensorflow==2.10.1\n-c c.txt", "c.txt": "tensorflow==2.15.0"})
    assert cli("check", "r.txt", "--gpu", "T4", "--json", status=1).codes("error") == ["package-conflict"]


def test_importing_applies_constraints_and_names_the_rest(cli, tmp_path):
    requirements = "pandas[xml]>=1\npandas!=1.1\nsix\nlib @ file:///b/lib-1.2-py3-none-any.whl\n-c c.txt"
    write_files(tmp_path, {"r.txt": requirements, "c.txt": "pandas<2\nsix<2; os_name == 'nt'\nprotobuf<4"})
    assert "protobuf<4" in cli("init", "--from", "r.txt").out
    expected = 'pip = ["pandas[xml]!=1.1,<2,>=1", "six", "six<2; os_name == \\"nt\\"", "lib==1.2"]'
    assert expected in (tmp_path / "envbuilder.toml").read_text()


@pytest.mark.parametrize(
    ("package", "tensorflow", "python"),
    [
        ("six==1.17.0.post1", "2.22.0", "3.13"),
        ("six===1.17.0", "2.22.0", "3.13"),
        ("keras==2.15.*; sys_platform == 'linux'", "2.15.1", "3.11"),
        ("keras==2.15.*; sys_platform == 'win32'", "2.22.0", "3.13"),
        ("numpy<1.24", "2.17.1", "3.11"),  # on 3.12 that release needs NumPy 1.26
    ],
)
def test_plan_reads_a_package_for_the_target(cli, package, tensorflow, python):
    pins = cli("plan", "--gpu", "T4", "--driver", "580.65", "--with", package, "--json").json["pins"]
    assert (pins["tensorflow"], pins["python"]) == (tensorflow, python)


def test_ranges_agree_with_the_versions_in_them():
    chance = random.Random(0)
    versions = ["".join(parts) for parts in itertools.product("12", (".0", ".1", ".1.5"), ("", ".post1"))]

    def some_specifier():
        return ",".join(chance.choice(["<", "<=", ">", ">=", "==", "!=", "~="]) + chance.choice(versions) for _ in "ab")

    for _ in range(500):
        first, second = some_specifier(), some_specifier()
        inside, also = (set(SpecifierSet(specifier).filter(versions)) for specifier in (first, second))
        assert overlap(first, second) or not inside & also
        assert inside <= also or not implies(first, second)
