"""The stack that a list of packages amounts to."""

from collections.abc import Collection, Iterable, Mapping

from envbuilder.cuda.packages import cuda_among, cuda_majors_among, cudnn_among
from envbuilder.frameworks.jax import identify as jax_identify
from envbuilder.frameworks.tensorflow.identify import brings_jax, tensorflow_among
from envbuilder.frameworks.torch.identify import torch_among
from envbuilder.model.findings import Finding, finding
from envbuilder.model.kinds import Framework, Platform
from envbuilder.model.specifiers import normalise
from envbuilder.model.stack import ListedPackage, PartialStack
from envbuilder.model.versions import is_cpu_build, numbers

Stacks = dict[Framework, PartialStack]  # each with that one framework


def identify(
    packages: Iterable[ListedPackage],
    platform: Platform | None = None,
    is_complete: bool = True,
    only: Collection[Framework] = (),
) -> PartialStack:
    """Return the stack among `packages`. Of two with one name, the later counts.

    A list that `is_complete`, as a lock's or an environment's is, shows what is missing too. A PyTorch or JAX for
    CPUs is no part of a stack in which another framework has the GPU, unless it is among those that
    `only` count.
    """
    by_name = _by_name(packages)
    every = identify_each(by_name.values(), is_complete)
    stacks = {each: every[each] for each in every if each in only} if only else without_bystanders(every, platform)
    stack = joined(stacks.values()) if stacks else _without_framework(by_name)
    if len(stacks) > 1 and len(cuda_majors_among(dict(stack.packages))) > 1:
        return stack._replace(cuda=(), cudnn=())  # each framework has brought its own
    return stack


def identify_each(packages: Iterable[ListedPackage], is_complete: bool = True) -> Stacks:
    """Return a stack for each framework among `packages`, which says whose build that one is."""
    by_name = _by_name(packages)
    tensorflow = tensorflow_among(by_name)
    found: dict[Framework, PartialStack | None] = {
        "tensorflow": tensorflow,
        "torch": torch_among(by_name),
        "jax": jax_identify.jax_among(by_name, is_complete),
    }
    is_jax_in_doubt = not is_complete and (tensorflow or found["torch"])
    if not jax_identify.has_gpu_code(by_name) and (is_jax_in_doubt or (tensorflow and brings_jax(tensorflow))):
        found["jax"] = None
    common = _without_framework(by_name)
    return {framework: stack.overridden_by(common) for framework, stack in found.items() if stack}


def without_bystanders(stacks: Stacks, platform: Platform | None) -> Stacks:
    """Leave out a PyTorch or JAX that has no GPU code, if another framework is there for the GPU."""

    def is_for_cpus(framework: Framework) -> bool:
        stack = stacks[framework]
        is_pypis_on_windows = platform == "win-64" and stack.source == "pypi" and "+" not in stack.version
        return framework != "tensorflow" and (is_cpu_build(stack.version) or is_pypis_on_windows)

    return {framework: stack for framework, stack in stacks.items() if not is_for_cpus(framework)} or stacks


def bystanders_among(
    frameworks: Collection[Framework], packages: Collection[ListedPackage], platform: Platform | None
) -> Stacks:
    """Return those of an environment's frameworks that leave the GPU to another; never all of them.

    One that is not among the packages, such as a checkout on the import path, may well be there for the GPU.
    """
    stacks = {each: PartialStack.of(each, "") for each in frameworks} | identify_each(packages)
    if jax := jax_identify.jax_among(_by_name(packages), is_complete=True):  # even one that only TensorFlow has brought
        stacks["jax"] = jax
    present = {each: stacks[each] for each in frameworks}
    for_the_gpu = without_bystanders(present, platform)
    return {each: stack for each, stack in present.items() if each not in for_the_gpu}


def passed_over(stack: PartialStack, command: str) -> Finding:
    """Return the note that a command has left out a framework that is not there for the GPU."""
    message = f"{stack.title} is there too, but not for the GPU, so it was left out"
    return finding(
        "framework-passed-over", "note", message, f"to judge it: envbuilder {command} --framework {stack.lead}"
    )


def joined(stacks: Iterable[PartialStack]) -> PartialStack:
    """Return the first of some stacks, with the frameworks of the others too."""
    first, *others = stacks
    versions = {framework: version for each in others for framework, version in each.versions.items()}
    return first.with_versions(first.versions | versions)


def _by_name(packages: Iterable[ListedPackage]) -> dict[str, ListedPackage]:
    return {normalise(package.name): package for package in packages}


def _without_framework(by_name: Mapping[str, ListedPackage]) -> PartialStack:
    versions = {name: package.version for name, package in by_name.items()}
    return PartialStack(
        python=numbers(versions.get("python", ""))[:2],
        cuda=cuda_among(versions),
        cudnn=cudnn_among(versions),
        packages=tuple((name, version) for name, version in versions.items() if version),
    )
