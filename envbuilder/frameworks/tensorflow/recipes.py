"""What to ask conda and pip for, to get a chosen TensorFlow, and the reason for each line."""

from envbuilder.catalog.model import Build, Candidate
from envbuilder.cuda.gpu_code import has_code_for
from envbuilder.cuda.names import needs_zlibwapi
from envbuilder.cuda.packages import CONDA_MARKER, CONDA_TOOLKIT, is_nvidia_wheel
from envbuilder.frameworks.builds import declared_bounds
from envbuilder.frameworks.protocol import Pin, Pins
from envbuilder.frameworks.tensorflow import names
from envbuilder.model.versions import show

_VISUAL_RUNTIME = Pin("vs2015_runtime", "the Visual C++ runtime (msvcp140_1.dll) that TensorFlow needs")
_COMPILER_OF_CUDA_11 = Pin("nvidia-cuda-nvcc-cu11==11.8.89", "the compiler that XLA needs, which cudatoolkit lacks")


def pins_of(build: Build, candidate: Candidate) -> Pins:
    """Return the pin on TensorFlow itself, and those on a CUDA that comes from conda."""
    version = candidate.stack.tensorflow
    if build.recipe == "cpu":
        pin = Pin(f"{build.package}=={version}", f"the build for CPUs on {build.platform}")
        return Pins(conda=[_VISUAL_RUNTIME] if build.platform == "win-64" else [], pip=[pin])
    why = has_code_for(build.code)
    if build.recipe == "wheels":
        extra = "" if candidate.overridden_pins else f"[{names.CUDA_EXTRA}]"
        return Pins(pip=[Pin(f"{build.package}{extra}=={version}", why, build.code), *_rest_of_extra(build, candidate)])

    cuda = _cuda_from_conda(build, candidate) if candidate.toolkit.source == "conda" else []
    compiler = [_COMPILER_OF_CUDA_11] if candidate.toolkit.cuda[0] == 11 else []
    if build.recipe == "conda":
        pin = Pin(f"{names.PACKAGE}={version}={build.conda_build}", f"the GPU build; {why}", build.code)
        return Pins(conda=[pin, *cuda], pip=compiler)
    return Pins(conda=cuda, pip=[Pin(f"{build.package}=={version}", why, build.code), *compiler])


def _rest_of_extra(build: Build, candidate: Candidate) -> list[Pin]:
    """Return what the CUDA extra would bring and no partner does, where the extra is left out for its other pins."""
    if not candidate.overridden_pins:
        return []
    brought = {name for partner in candidate.partners for name in declared_bounds(partner)}
    return [
        Pin(name + ("" if name in candidate.overridden_pins else specifier), f"a part of [{names.CUDA_EXTRA}]")
        for name, specifier in declared_bounds(build).items()
        if is_nvidia_wheel(name) and name not in brought
    ]


def _cuda_from_conda(build: Build, candidate: Candidate) -> list[Pin]:
    """Return pins on conda's toolkit and cuDNN, and on the DLLs that they need on Windows."""
    toolkit, cudnn = candidate.toolkit, candidate.cudnn
    why_toolkit = f"has the libraries that TensorFlow loads (it was built with CUDA {show(build.cuda)})"
    if toolkit.package == CONDA_TOOLKIT:
        pins = [Pin(f"{CONDA_TOOLKIT}={toolkit.version}", why_toolkit, toolkit.code)]
    else:
        pins = [Pin(f"{CONDA_MARKER}={show(toolkit.cuda)}", why_toolkit, toolkit.code)]
    why_cudnn = f"{has_code_for(cudnn.code)}; TensorFlow was built with {show(build.cudnn[:2])}"
    pins.append(Pin(f"cudnn={cudnn.version}", why_cudnn, cudnn.code))
    if build.platform == "win-64":
        pins.append(_VISUAL_RUNTIME)
        if needs_zlibwapi(cudnn.release):
            pins.append(Pin("libzlib-wapi", "zlibwapi.dll, which this cuDNN loads"))
    return pins


def misses_conda_libraries(candidate: Candidate) -> bool:
    """Return whether TensorFlow takes CUDA from conda's lib/, and does not look there by itself."""
    build = candidate.build
    return build.recipe == "classic" and build.platform == "linux-64" and candidate.toolkit.source == "conda"
