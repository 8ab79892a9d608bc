"""What to ask conda and pip for, to get a chosen stack, and the reason for each line."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from envbuilder.catalog.model import Build, Candidate, Catalog, GpuCode
from envbuilder.cuda.gpu_code import gpus_served_by
from envbuilder.cuda.names import needs_zlibwapi
from envbuilder.cuda.packages import (
    CONDA_COMPILER,
    CONDA_MARKER,
    CONDA_RUNTIME,
    CONDA_TOOLKIT,
    is_classic_package,
    is_cuda_package,
    is_wheel_for,
)
from envbuilder.frameworks.tensorflow import names
from envbuilder.frameworks.tensorflow.builds import declared_bounds, needed_side_pins, package_bounds
from envbuilder.frameworks.tensorflow.cuda_choices import allowed_wheels
from envbuilder.model.kinds import Manager
from envbuilder.model.specifiers import bound_of, pinned_series
from envbuilder.model.versions import numbers, show


class Pin(NamedTuple):
    """One requirement of a stack."""

    spec: str
    why: str
    code: GpuCode | None = None  # the GPU code that it was chosen for


class Recipe(NamedTuple):
    conda: list[Pin]
    pip: list[Pin]
    # What TensorFlow and the side pins ask of Python packages, which conda must respect too.
    bounds: dict[str, str]
    ties: Mapping[str, str] = {}  # the packages that come from a named index, such as "pytorch/cu126"

    @property
    def pip_names(self) -> list[str]:
        return [bound_of(pin.spec).name for pin in self.pip]


_VISUAL_RUNTIME = Pin("vs2015_runtime", "the Visual C++ runtime (msvcp140_1.dll) that TensorFlow needs")


def recipe_for(candidate: Candidate, catalog: Catalog, waived: Collection[str] = ()) -> Recipe:
    """Return the requirements that give exactly this candidate. The side pins in `waived` are left out."""
    stack, build = candidate.stack, candidate.build
    conda = [
        Pin(f"python={show(stack.python)}", f"{stack.title} is built for it"),
        Pin("pip", "so that `pip` here never means another environment's"),
    ]
    pip: list[Pin] = []
    beside_build = conda if build.source == "conda" else pip
    beside_build.append(_tensorflow_pin(candidate))
    if build.recipe == "wheels":
        pip += _cuda_wheels(candidate, catalog)
    elif build.recipe == "cpu":
        conda += [_VISUAL_RUNTIME] if build.platform == "win-64" else []
    else:
        conda += _cuda_from_conda(candidate)
        if candidate.toolkit.cuda[0] == 11:
            pip.append(Pin("nvidia-cuda-nvcc-cu11==11.8.89", "the compiler that XLA needs, which cudatoolkit lacks"))
    side_pins = needed_side_pins(catalog, build, stack.tensorflow, stack.python)
    beside_build += [Pin(pin.requirement, pin.reason) for pin in side_pins if pin.requirement not in waived]
    return Recipe(conda, pip, package_bounds(catalog, build, stack.tensorflow, stack.python, without=waived))


def _has_code_for(code: GpuCode | None) -> str:
    return f"has code for {gpus_served_by(code or GpuCode())}"


def _tensorflow_pin(candidate: Candidate) -> Pin:
    build, version = candidate.build, candidate.stack.tensorflow
    if build.recipe == "cpu":
        return Pin(f"{build.package}=={version}", f"the build for CPUs on {build.platform}")
    why = _has_code_for(build.code)
    if build.recipe == "conda":
        return Pin(f"{names.PACKAGE}={version}={build.conda_build}", f"the GPU build; {why}", build.code)
    extra = f"[{names.CUDA_EXTRA}]" if build.recipe == "wheels" else ""
    return Pin(f"{build.package}{extra}=={version}", why, build.code)


def _why_cudnn(candidate: Candidate) -> str:
    return f"{_has_code_for(candidate.cudnn.code)}; TensorFlow was built with {show(candidate.build.cudnn[:2])}"


def _cuda_wheels(candidate: Candidate, catalog: Catalog) -> list[Pin]:
    """Return pins on NVIDIA's wheels. The CUDA extra leaves them open, and the newest may have dropped the GPU."""
    _, build, toolkit, cudnn = candidate
    why_cudnn = _why_cudnn(candidate)
    newest = allowed_wheels(catalog, build, "cudnn")[0]
    if numbers(newest.code.sass[0]) > numbers(cudnn.code.sass[0]):
        why_cudnn += "; later ones drop older GPUs"
    pins = [
        Pin(f"{cudnn.package}=={cudnn.version}", why_cudnn, cudnn.code),
        Pin(f"{toolkit.package}=={toolkit.version}", _has_code_for(toolkit.code), toolkit.code),
    ]
    for name, specifier in declared_bounds(build).items():
        if name.startswith(("nvidia-cuda-runtime", "nvidia-cuda-nvcc")) and not pinned_series(specifier):
            pins.append(Pin(f"{name}=={show(toolkit.cuda)}.*", "of the same CUDA release as cuBLAS"))
    return pins


def _cuda_from_conda(candidate: Candidate) -> list[Pin]:
    """Return pins on conda's toolkit and cuDNN, and on the DLLs that they need on Windows."""
    _, build, toolkit, cudnn = candidate
    why_toolkit = f"has the libraries that TensorFlow loads (it was built with CUDA {show(build.cuda)})"
    if toolkit.package == CONDA_TOOLKIT:
        pins = [Pin(f"{CONDA_TOOLKIT}={toolkit.version}", why_toolkit, toolkit.code)]
    else:
        pins = [Pin(f"{CONDA_MARKER}={show(toolkit.cuda)}", why_toolkit, toolkit.code)]
    pins.append(Pin(f"cudnn={cudnn.version}", _why_cudnn(candidate), cudnn.code))
    if build.platform == "win-64":
        pins.append(_VISUAL_RUNTIME)
        if needs_zlibwapi(cudnn.release):
            pins.append(Pin("libzlib-wapi", "zlibwapi.dll, which this cuDNN loads"))
    return pins


def is_foreign_part(candidate: Candidate, recipe: Recipe, manager: Manager, name: str) -> bool:
    """Return whether a package is a TensorFlow or a part of CUDA other than those that the recipe brings.

    Such a package writes over the stack's files, and no solver objects.
    """
    if name == CONDA_MARKER or not (names.is_tensorflow(name) or is_cuda_package(name)):
        return False
    has_compiler = any(pin.spec.startswith(f"{CONDA_COMPILER}=") for pin in recipe.conda)
    if has_compiler and manager == "conda" and name in (CONDA_COMPILER, CONDA_RUNTIME):  # of the stack's own CUDA
        return False
    build = candidate.build
    if build.recipe == "cpu":  # it has no CUDA that another could write over
        return names.is_tensorflow(name) and name not in (*recipe.pip_names, *names.CONTENTS_ELSEWHERE)
    if manager == "pip":
        return name not in recipe.pip_names and not (build.recipe == "wheels" and is_wheel_for(name, build.cuda[0]))
    if build.recipe == "conda":
        return name not in (names.PACKAGE, names.CONDA_CONTENTS) and not is_cuda_package(name)
    return not (build.recipe == "classic" and is_classic_package(name))


def short_name(build: Build) -> str:
    """Return a name such as tf2.11, for a folder."""
    return f"tf{show(build.minor)}"


def misses_conda_libraries(build: Build) -> bool:
    """Return whether the build takes CUDA from conda's lib/, and does not look there by itself."""
    return build.recipe == "classic" and build.platform == "linux-64"
