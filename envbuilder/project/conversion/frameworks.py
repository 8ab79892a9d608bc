"""Decide which frameworks a project has, and which of them it keeps on the CPU."""

import re

from envbuilder.frameworks.in_projects import framework_built_with, framework_named_by, lines_naming
from envbuilder.frameworks.tensorflow.identify import brings_jax
from envbuilder.model.kinds import Framework, Platform
from envbuilder.model.specifiers import pinned_series
from envbuilder.model.stack import PartialStack
from envbuilder.project.conversion import dumps
from envbuilder.project.importers.imported import ImportedRequirements
from envbuilder.project.importers.needs import implied_among, may_hold, named_among

# In a package's name, extras, local version, build string or address, or in the name of a part of an index.
_FOR_CPUS = r"(?<![a-z])cpu"
_FOR_GPUS = r"(?<![a-z])(cu\d|cuda|gpu)"


def needed_frameworks(imported: ImportedRequirements, platform: Platform) -> set[Framework]:
    """Return the frameworks that a file names, locks, or needs through its packages. There may be none."""
    asked = [*imported.pip, *imported.conda]
    optional = [line for group in imported.optional.values() for line in group]
    named, implied = named_among(asked, platform), implied_among([*asked, *imported.indirect], platform)
    # A lock also holds the packages of the groups that were left out.
    only_optional = (named_among(optional, platform) | implied_among(optional, platform)) - implied
    found = named | (named_among(imported.locked, platform) - only_optional)
    if not (found and dumps.lists_everything(imported)):
        found |= implied
    return found - {"jax"} if _is_jax_only_tensorflows(imported, platform) else found


def kept_on_cpu(frameworks: set[Framework], imported: ImportedRequirements, platform: Platform) -> set[Framework]:
    """Return those of a project's frameworks that the file has for CPUs, if another is left to have the GPU."""
    for_cpus = {framework for framework in frameworks - {"tensorflow"} if _is_for_cpus(framework, imported, platform)}
    return for_cpus if frameworks - for_cpus else set()


def _is_for_cpus(framework: Framework, imported: ImportedRequirements, platform: Platform) -> bool:
    every = [*imported.pip, *imported.conda, *imported.locked]
    own = [line for line in every if framework in (framework_named_by(line), framework_built_with(line))]
    words = [line.text.partition(";")[0] for line in own if may_hold(line, platform)]
    words += [index.variant for index in imported.own_indexes if index.framework == framework]
    said = " ".join(words).lower()
    if re.search(_FOR_GPUS, said):
        return False
    lacks_plugin = framework == "jax" and bool(own) and dumps.lists_everything(imported)
    return lacks_plugin or re.search(_FOR_CPUS, said) is not None


def _is_jax_only_tensorflows(imported: ImportedRequirements, platform: Platform) -> bool:
    """Return whether a list of every package has JAX for no other reason than that its TensorFlow brings it."""
    asked = [*imported.pip, *imported.conda]
    pins = [pinned_series(line.specifier) or "" for line in lines_naming("tensorflow", [*asked, *imported.locked])]
    if not any(brings_jax(PartialStack(pin)) for pin in pins) or not dumps.lists_everything(imported):
        return False
    is_asked_for = bool(imported.locked) and "jax" in named_among(asked, platform)
    return _is_for_cpus("jax", imported, platform) and not is_asked_for and "jax" not in implied_among(asked, platform)
