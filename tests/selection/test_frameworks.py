"""PyTorch and JAX, alone and beside TensorFlow: what each machine gets, and what is refused."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import envbuilder
from envbuilder.frameworks.catalog import load_catalog
from envbuilder.machine import drivers, names
from envbuilder.machine.model import Gpu, Machine
from envbuilder.model.errors import InputError
from envbuilder.model.kinds import FRAMEWORKS
from envbuilder.model.stack import PartialStack
from envbuilder.project.changes import ManifestChanges
from envbuilder.selection.constraints import Constraints
from envbuilder.selection.planner import make_plan
from envbuilder.selection.rules import judge
from envbuilder.selection.wishes import Wish, parse_wish
from tests.support.frameworks import newest
from tests.support.properties import share_of_examples

TORCH, JAX = newest("torch"), newest("jax")
ARM, OLD_LINUX = {"arch": "aarch64"}, {"glibc": (2, 17)}


def machine(gpu, driver="580.65.06", os="linux", **traits):
    return envbuilder.describe([gpu], driver=driver, os=os)._replace(**traits)


H100, PASCAL, K80 = machine("H100"), machine("GTX 1080 Ti"), machine("K80", "470.82.01")
WINDOWS = machine("RTX 3060", "580.88", "windows")

# The machine; its PyTorch; the newer one that PyTorch's index is said to have; its JAX with the major of CUDA.
RIGHT_ANSWERS = {
    "k80": (K80, "2.0.1", "2.3.1+cu118", None),
    "750-ti": (machine("GTX 750 Ti"), "2.7.1", "2.14.1+cu126", None),
    "1080-ti": (PASCAL, "2.7.1", "2.14.1+cu126", (JAX, 12)),
    "v100": (machine("V100"), "2.10.0", "2.14.1+cu126", (JAX, 12)),
    "t4-470": (machine("T4", "470.82.01"), "2.0.1", "2.7.1+cu118", None),
    "t4-580": (machine("T4"), TORCH, None, (JAX, 13)),
    "a100-old-glibc": (machine("A100", "550.54.14", **OLD_LINUX), "2.6.0", None, ("0.5.3", 12)),
    "3090": (machine("RTX 3090", "535.104.05"), "2.10.0", "2.14.1+cu126", (JAX, 12)),
    "4090": (machine("RTX 4090"), TORCH, None, (JAX, 13)),
    "h100": (H100, TORCH, None, (JAX, 13)),
    "b200": (machine("B200", "570.86.10"), "2.10.0", "2.13.0+cu129", (JAX, 12)),
    "5090": (machine("RTX 5090", "575.57.08"), "2.10.0", "2.13.0+cu129", (JAX, 12)),
    "5090-wsl": (machine("RTX 5090", "580.88", "wsl"), TORCH, None, (JAX, 13)),
    "1060-windows": (machine("GTX 1060", "580.88", "windows"), "2.14.1+cu126", None, None),
    "3060-windows": (WINDOWS, "2.16.0+cu132", None, None),
    "gh200": (machine("9.0", "550.54.14", **ARM), None, "2.14.1+cu126", (JAX, 12)),
    "dgx-spark": (machine("12.1", **ARM), TORCH, None, (JAX, 13)),
}


def stack_on(target, **wanted):
    plan = envbuilder.plan(target, **wanted)
    return plan.groups[0].stack if plan.groups else None


def found(result, code):
    return [item for item in result.findings if item.code == code]


@pytest.mark.parametrize("name", RIGHT_ANSWERS)
def test_each_machine_gets_its_pytorch_and_hears_of_a_newer_one_on_the_index(name):
    target, torch, on_index, _ = RIGHT_ANSWERS[name]
    plan = envbuilder.plan(target, frameworks="torch")
    assert [group.stack.versions for group in plan.groups] == ([{"torch": torch}] if torch else [])
    said = " ".join(f"{item.message} {item.fix}" for item in plan.findings)
    assert f"own index has {on_index}," in said if on_index else "own index has" not in said


@pytest.mark.parametrize("name", RIGHT_ANSWERS)
def test_each_machine_gets_its_jax(name):
    target, *_, jax = RIGHT_ANSWERS[name]
    stack = stack_on(target, frameworks="jax")
    assert (stack and (stack.jax, stack.cuda[0])) == jax


@pytest.mark.parametrize("name", ["1080-ti", "v100"])
def test_jax_has_its_cudnn_held_back_for_an_old_gpu(name):
    assert stack_on(RIGHT_ANSWERS[name][0], frameworks="jax").cudnn == (9, 10, 2, 21)


@st.composite
def machines(draw):
    system = draw(st.sampled_from(["linux", "linux", "wsl", "windows"]))
    capability = draw(st.sampled_from(sorted({each for _, each in names.known_gpus() if each >= (3, 5)})))
    driver = draw(st.sampled_from([first for cuda, first, _ in drivers.cuda_releases(system) if cuda >= (10, 2)][::-1]))
    traits = draw(st.sampled_from([{}, {}, ARM, OLD_LINUX])) if system == "linux" else {}
    return Machine(system, (Gpu("GPU", capability),), driver, **traits)


@pytest.mark.parametrize("frameworks", [["torch"], ["jax"], ["torch", "jax"], FRAMEWORKS], ids="+".join)
@share_of_examples(0.25)
@given(target=machines())
def test_plan_never_gives_what_check_calls_broken(frameworks, target):
    plan = envbuilder.plan(target, frameworks=frameworks)
    if plan.groups:
        pins = plan.groups[0].stack.pins()
        assert list(plan.groups[0].stack.versions) == list(frameworks)
        assert envbuilder.check(target, tf=pins.pop("tensorflow"), **pins).verdict != "broken"
    else:
        assert plan.findings[0].severity == "error" and plan.findings[0].fix


def test_all_three_share_one_cuda_and_the_plan_says_what_held_each_back():
    plan = envbuilder.plan(H100, frameworks=FRAMEWORKS)
    stack = plan.groups[0].stack
    assert (stack.versions, stack.cuda) == ({"tensorflow": "2.20.0", "torch": "2.10.0", "jax": JAX}, (12, 8))
    of_tensorflow, of_torch = (item.message for item in found(plan, "framework-holds-back"))
    assert of_tensorflow.startswith("TensorFlow is held at 2.20.0") and "nvidia-nccl-cu12" in of_tensorflow
    assert of_torch.startswith("PyTorch is held at 2.10.0") and "CUDA 13" in of_torch


def test_an_old_tensorflow_takes_the_cuda_of_pytorchs_wheels():
    plan = envbuilder.plan(K80, frameworks=["tensorflow", "torch"])
    assert plan.groups[0].stack.versions == {"tensorflow": "2.11.1", "torch": "2.0.1"}
    assert [pin.spec for pin in plan.recipe_of(plan.groups[0]).conda] == ["python=3.10", "pip"]


def test_a_pin_is_overridden_only_for_a_pair_that_was_run_and_with_a_warning():
    plan = envbuilder.plan(H100, tf="2.22.1", frameworks="torch")
    assert plan.groups[0].stack.torch == "2.10.0" and found(plan, "framework-pin-overridden")[0].severity == "warning"
    assert "tensorflow==2.22.1" in [pin.spec for pin in plan.recipe_of(plan.groups[0]).pip]
    assert stack_on(H100, tf="2.22.1", torch="2.9") is None


@pytest.mark.parametrize(
    ("target", "wanted", "code", "reason", "way_out"),
    [
        (K80, {"frameworks": "jax"}, "jax-gpu-too-old", "compute capability 5.2", "--gpu none"),
        (WINDOWS, {"frameworks": "jax"}, "jax-on-windows", "native Windows", "wsl --install"),
        (WINDOWS, {"frameworks": ["tf", "jax"]}, "jax-on-windows", "native Windows", "--jax cpu"),
        (machine("T4", "470.82.01"), {"frameworks": "jax"}, "no-stack-for-driver", "525.60.13", "update the driver"),
        (PASCAL, {"torch": "2.10"}, "torch-gpu-too-old", "no code", "--torch 2.10+cu126"),
        (H100, {"torch": "1.12"}, "torch-gpu-too-new", "which is newer", "--torch 2.1"),
        (H100, {"tf": "2.15", "frameworks": "torch"}, "frameworks-conflict", "nvidia-cublas-cu12", "--torch cpu"),
        (H100, {"torch": TORCH, "frameworks": "tf"}, "frameworks-conflict", "CUDA 13", "--framework torch"),
        (WINDOWS, {"frameworks": ["tf", "torch"]}, "frameworks-conflict", "from conda", "--torch cpu"),
        (H100, {"tf": "2.20", "torch": "2.14+cu126"}, "frameworks-conflict", "triton", "--torch cpu"),
        (H100, {"torch": "1.4"}, "no-such-release", "PyTorch ==1.4.*", "--torch 1.7.0"),
        (H100, {"torch": "2.3+cu126"}, "no-such-release", "as cu126", "cu118, cu121"),
        (H100, {"frameworks": "torch", "torch": "cpu"}, "no-such-release", "without GPU code", "--gpu none"),
        (H100, {"frameworks": "torch", "source": "conda"}, "no-such-release", "from conda", "leave out --source"),
        (machine("H100", os="macos"), {"frameworks": "torch"}, "platform-without-gpu-build", "macOS", "--gpu none"),
    ],
)
def test_an_impossible_request_gets_the_reason_and_the_way_out(target, wanted, code, reason, way_out):
    error = envbuilder.plan(target, **wanted).findings[0]
    assert (error.severity, error.code) == ("error", code)
    assert reason in error.message and way_out in error.fix


@pytest.mark.parametrize(
    ("target", "stack", "errors"),
    [
        (PASCAL, {"torch": TORCH}, {"torch-gpu-too-old", "cudnn-gpu-too-old", "toolkit-dropped-gpu"}),
        (PASCAL, {"torch": "2.8.0", "cuda": "12.6"}, set()),
        (PASCAL, {"torch": "2.7.1", "cuda": "10.1"}, set()),  # it does not use the system's toolkit
        (PASCAL, {"jax": JAX, "cuda": "12.9", "cudnn": "9.29"}, {"cudnn-gpu-too-old"}),
        (machine("RTX 3090"), {"torch": "1.7.0", "cuda": "11.0"}, set()),  # a variant that the catalogue lacks
        (machine("T4", glibc=(2, 41)), {"torch": "1.12.1"}, {"torch-executable-stack"}),
        (machine("T4", glibc=(2, 39)), {"torch": "1.12.1"}, set()),
        (H100, {"torch": "2.7.1+cpu"}, {"cpu-only-build"}),
        (H100, {"jax": "0.6.2+cpu"}, {"cpu-only-build"}),
        (H100, {"tf": "2.22", "torch": TORCH}, {"frameworks-conflict"}),
        (H100, {"torch": TORCH, "jax": JAX}, set()),
        (WINDOWS, {"torch": "2.7.1"}, {"cpu-only-build"}),
        (WINDOWS, {"torch": "2.7.1+cu126"}, set()),
        (machine("RTX 3090", "535.104.05"), {"torch": TORCH}, {"driver-below-floor"}),
    ],
)
def test_check_judges_each_framework(target, stack, errors):
    assert {item.code for item in envbuilder.check(target, **stack).findings if item.severity == "error"} == errors


def test_the_fix_plans_for_the_framework_that_was_judged():
    assert (
        "`envbuilder plan --framework torch`"
        in found(envbuilder.check(PASCAL, torch=TORCH), "torch-gpu-too-old")[0].fix
    )


def test_a_jax_from_before_the_catalogue_is_unknown():
    assert envbuilder.check(H100, jax="0.4.13").verdict == "unknown"


@pytest.mark.parametrize(("framework", "version"), [("torch", "2.4.1"), ("jax", "0.4.33")])
def test_a_day_hides_later_releases(catalog, framework, version):
    wanted = Constraints.only(framework)._replace(as_of="2024-10-01")
    assert make_plan({"it": H100}, wanted, catalog).groups[0].stack.version == version


@pytest.mark.parametrize("frameworks", [("torch",), ("torch", "jax")])
def test_targets_that_no_one_build_serves_get_a_stack_each(catalog, frameworks):
    targets = {"old": PASCAL, "new": machine("RTX 5090")}
    groups = make_plan(targets, Constraints(frameworks=frameworks), catalog).groups
    assert {name: group.stack.torch for group in groups for name in group.targets} == {"old": "2.7.1", "new": TORCH}


def test_a_cpu_target_follows_each_framework(catalog):
    targets = {"gpu": PASCAL, "mac": Machine("macos", arch="aarch64", is_cpu_only=True)}
    plan = make_plan(targets, Constraints(frameworks=FRAMEWORKS), catalog)
    assert plan.cpu_groups[0].stack.versions == plan.groups[0].stack.versions


def test_frameworks_that_share_no_cuda_still_share_a_cpu(catalog):
    targets = {"cpu": Machine("linux", is_cpu_only=True)}
    (group,) = make_plan(targets, Constraints.parse("2.15", torch="2.5"), catalog).locked_groups
    assert group.stack.versions == {"tensorflow": "2.15.1", "torch": "2.5.1"}


@pytest.mark.parametrize(
    ("text", "wish"),
    [
        ("2.7", Wish("==2.7.*")),
        ("2.14.1+cu126", Wish("==2.14.1", "cu126")),
        (" >=2.8 + CU126", Wish(">=2.8", "cu126")),
        ("+cu118", Wish("", "cu118")),
        ("cpu", Wish("", "cpu")),
    ],
)
def test_a_wish_is_read_as_people_type_it(text, wish):
    assert parse_wish("torch", text) == wish


@pytest.mark.parametrize("text", ["", "2.7+rocm6", "cu12", "2.7+cu126+cpu", "latest"])
def test_anything_else_is_refused(text):
    with pytest.raises(InputError, match="not a PyTorch version"):
        parse_wish("torch", text)


def plan_with(target, *packages, **typed):
    wanted = ManifestChanges.parse(packages=packages, **typed).constraints
    return make_plan({"it": target}, wanted, load_catalog())


@pytest.mark.parametrize("package", ["conda:pytorch-cpu", "conda:torchvision", "torch @ https://example.org/torch.whl"])
def test_a_framework_that_the_project_supplies_is_left_to_it_and_cannot_be_the_only_one(package):
    assert list(plan_with(H100, package, frameworks=["tf", "torch"]).groups[0].stack.versions) == ["tensorflow"]
    assert "only framework" in plan_with(H100, package, frameworks=["torch"]).findings[0].message


@pytest.mark.parametrize(
    ("package", "typed", "said"),
    [
        ("torch==2.7.1", {"torch": "2.10"}, "PyTorch==2.10.*, and its packages for torch==2.7.1"),
        ("jax[cuda13]", {}, "ask for CUDA 13, and no TensorFlow"),
    ],
)
def test_a_package_that_contradicts_the_stack_is_named(package, typed, said):
    assert said in plan_with(H100, package, **typed).findings[0].message


def test_jax_is_held_back_by_what_its_plugin_for_the_stacks_cuda_needs():
    (note,) = found(envbuilder.plan(H100, torch="2.5.1", frameworks="jax"), "framework-holds-back")
    assert "nvidia-cudnn-cu12" in note.message


def test_a_cpu_target_is_warned_of_the_crash_and_claims_no_run_of_the_builds_for_gpus():
    linux = Machine("linux", is_cpu_only=True)
    assert "triton" in found(envbuilder.plan(linux, tf="2.20", torch=TORCH), "frameworks-conflict")[0].message
    assert envbuilder.check(linux, tf="2.20", torch=TORCH).verdict == "risky"
    assert envbuilder.plan(linux, tf="2.20", torch="2.10").groups[0].run is None


def test_windows_lacks_condas_tensorflow_though_linux_has_it():
    assert "PyPI only" not in envbuilder.plan(WINDOWS, source="conda").findings[0].fix


@pytest.mark.parametrize(
    ("machine", "versions"),
    [(H100, {"jax": "0.12.1+cpu"}), (H100, {"torch": "2.5.1+cpu"}), (WINDOWS, {"torch": "2.5.1"})],
)
def test_a_build_for_cpus_is_not_called_unknown(catalog, machine, versions):
    assert [item.code for item in judge(machine, PartialStack(**versions), catalog)] == ["cpu-only-build"]
