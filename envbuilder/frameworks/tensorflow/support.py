"""TensorFlow's answers to `FrameworkSupport`."""

from collections.abc import Sequence

from envbuilder.catalog.model import Build, Catalog
from envbuilder.cuda import code_rules, driver_rules
from envbuilder.frameworks import hardware_rules, known_faults, release_rules
from envbuilder.frameworks.builds import find_build
from envbuilder.frameworks.case import Case, Rule
from envbuilder.frameworks.tensorflow import hardware_rules as own_hardware_rules
from envbuilder.frameworks.tensorflow import names
from envbuilder.frameworks.tensorflow import release_rules as own_release_rules
from envbuilder.frameworks.tensorflow.cuda_choices import cuda_sets
from envbuilder.frameworks.tensorflow.devices import is_passed_over
from envbuilder.frameworks.tensorflow.recipes import pins_of
from envbuilder.machine.model import Machine
from envbuilder.model.kinds import Platform, nearest_with_gpus
from envbuilder.model.stack import PartialStack
from envbuilder.model.versions import show

__all__ = ["RULES", "builds_for", "case_of", "cuda_sets", "limit_on_windows", "pins_of", "ties_for_cpus"]

RULES: Sequence[Rule] = (
    own_release_rules.has_gpu_code,
    driver_rules.driver_runs_toolkit,
    driver_rules.driver_knows_gpus,
    own_release_rules.cuda_version,
    release_rules.cudnn_version,
    hardware_rules.framework_code,
    code_rules.cudnn_code,
    hardware_rules.possible_cudnns,
    code_rules.toolkit_code,
    own_hardware_rules.gpus_passed_over,
    own_hardware_rules.platform_has_builds,
    own_hardware_rules.processor_has_avx,
    hardware_rules.glibc_is_new_enough,
    release_rules.python_version,
    release_rules.dependency_versions,
    known_faults.known_defects,
    release_rules.unknown_parts,
)


def case_of(machine: Machine, stack: PartialStack, catalog: Catalog, with_build: bool = True) -> Case:
    build = find_build(catalog, stack, nearest_with_gpus(machine.platform)) if with_build else None
    used_gpus = [gpu for gpu in machine.gpus if not is_passed_over(gpu, machine.gpus)]
    return Case(machine, stack, catalog, build, used_gpus)


def builds_for(catalog: Catalog, platform: Platform, variant: str) -> list[Build]:
    builds = catalog.of(names.FRAMEWORK).builds
    return [build for build in builds if (build.platform, build.variant) == (nearest_with_gpus(platform), variant)]


def ties_for_cpus(platform: Platform, releases: str) -> dict[str, str]:
    return {}


def limit_on_windows(catalog: Catalog) -> str:
    return f"native Windows stops at {names.TITLE} {show(own_release_rules.last_release_on_windows(catalog))}"
