"""JAX's answers to `FrameworkSupport`. Its GPU code is in a plugin for each major of CUDA, on Linux only."""

from collections.abc import Sequence

from envbuilder.catalog.model import Build, Candidate, Catalog
from envbuilder.cuda import code_rules, driver_rules
from envbuilder.cuda.gpu_code import has_code_for
from envbuilder.cuda.packages import is_nvidia_wheel
from envbuilder.frameworks import hardware_rules, known_faults, release_rules
from envbuilder.frameworks.builds import declared_bounds, find_build
from envbuilder.frameworks.case import Case, Rule
from envbuilder.frameworks.cuda_sets import CudaSet, wheel_sets
from envbuilder.frameworks.jax import names, rules
from envbuilder.frameworks.protocol import Pin, Pins
from envbuilder.machine.model import Machine
from envbuilder.model.kinds import Platform
from envbuilder.model.stack import PartialStack
from envbuilder.model.versions import is_cpu_build, numbers

RULES: Sequence[Rule] = (
    hardware_rules.host_has_builds,
    rules.has_plugin,
    rules.gpus_are_supported,
    driver_rules.driver_runs_toolkit,
    driver_rules.driver_knows_gpus,
    rules.cuda_version,
    release_rules.cudnn_version,
    hardware_rules.framework_code,
    code_rules.cudnn_code,
    hardware_rules.possible_cudnns,
    code_rules.toolkit_code,
    rules.libraries_are_sound,
    hardware_rules.glibc_is_new_enough,
    release_rules.python_version,
    release_rules.dependency_versions,
    known_faults.known_defects,
    release_rules.unknown_parts,
)


def case_of(machine: Machine, stack: PartialStack, catalog: Catalog, with_build: bool = True) -> Case:
    plugins = [major for name, _ in stack.packages if (major := names.cuda_major_of_plugin(name))]
    with_plugin = stack._replace(cuda=(max(plugins),)) if plugins else stack
    has_build = with_build and not is_cpu_build(stack.jax)
    build = find_build(catalog, with_plugin, _with_plugins(machine.platform)) if has_build else None
    # Within 0.4, JAX went through several CUDAs. A later release says nothing of an earlier one.
    if build and len(stack.release) > 2 and stack.release < numbers(build.version):
        build = None
    return Case(machine, stack, catalog, build)


def _with_plugins(platform: Platform) -> Platform:
    return platform if platform == "linux-aarch64" else "linux-64"


def builds_for(catalog: Catalog, platform: Platform, variant: str) -> list[Build]:
    builds = catalog.of(names.FRAMEWORK).builds
    return [build for build in builds if (build.platform, build.variant) == (_with_plugins(platform), variant)]


def cuda_sets(catalog: Catalog, build: Build, every: bool) -> list[CudaSet]:
    return wheel_sets(catalog, declared_bounds(build), build.platform, every)


def pins_of(build: Build, candidate: Candidate) -> Pins:
    """Name the plugin and NVIDIA's wheels one by one. The extras that would bring them differ between releases."""
    version = candidate.stack.jax
    binary = Pin(f"{names.BINARY_PACKAGE}=={version}", "of the same release")
    if build.recipe == "cpu":
        return Pins(pip=[Pin(f"{names.PACKAGE}=={version}", "without a plugin, it runs on the CPU"), binary])
    own = Pin(f"{names.PACKAGE}=={version}", "it uses the GPU only through its plugin")
    plugin = Pin(f"{build.package}=={version}", has_code_for(build.code), build.code)
    asked = declared_bounds(build)
    brought = {name for other in candidate.builds if other.recipe == "own" for name in declared_bounds(other)}
    wheels = [name for name in asked if is_nvidia_wheel(name) and name not in brought]
    libraries = [Pin(name + asked[name], "the plugin loads it") for name in wheels]
    return Pins(pip=[own, binary, plugin, *libraries])


def ties_for_cpus(platform: Platform, releases: str) -> dict[str, str]:
    return {}


def limit_on_windows(catalog: Catalog) -> str:
    return rules.NO_PLUGIN_ON_WINDOWS
