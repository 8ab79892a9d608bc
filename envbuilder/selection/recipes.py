"""What to ask conda and pip for, to get a chosen stack, and the reason for each line."""

from __future__ import annotations

from typing import NamedTuple

from envbuilder.catalog.model import Catalog
from envbuilder.model.specifiers import pinned_series
from envbuilder.model.versions import numbers, show
from envbuilder.selection.candidates import Candidate, bounds, side_pins
from envbuilder.selection.stack import allowed_wheels, declared


class Pin(NamedTuple):
    spec: str
    why: str


# Set in every environment, unless the user has a value of their own.
VARIABLES = {
    "TF_FORCE_GPU_ALLOW_GROWTH": Pin("true", "take GPU memory as needed, which leaves some for cuDNN and others"),
    "CUDA_CACHE_MAXSIZE": Pin("4294967296", "keep what the driver compiles from PTX"),
    "PYTHONNOUSERSITE": Pin("1", "packages in ~/.local must not replace the locked ones"),
}


class Recipe(NamedTuple):
    conda: list[Pin]
    pip: list[Pin]
    # What TensorFlow and the side pins ask of Python packages, which conda must respect too.
    bounds: dict[str, str]


def recipe_for(candidate: Candidate, catalog: Catalog) -> Recipe:
    stack, build, toolkit, cudnn = candidate
    version, cuda = stack.tensorflow or "", show(toolkit.cuda)
    conda = [
        Pin(f"python={show(stack.python or ())}", f"TensorFlow {version} is built for it"),
        Pin("pip", "so that `pip` here never means another environment's"),
    ]
    why_tensorflow = f"holds {build.code}"
    why_cudnn = f"holds SASS {' '.join(cudnn.code.sass)}; TensorFlow was built with {show(build.cudnn[:2])}"
    why_cuda = f"has the libraries that TensorFlow loads (it was built with CUDA {show(build.cuda)})"
    pip = []
    if build.recipe == "wheels":
        pip.append(Pin(f"{build.package}[and-cuda]=={version}", why_tensorflow))
        newest = allowed_wheels(catalog, build, "cudnn")[0]
        dropped = numbers(newest.code.sass[0]) > numbers(cudnn.code.sass[0])
        pip.append(Pin(f"{cudnn.package}=={cudnn.version}", why_cudnn + ("; later ones drop older GPUs" * dropped)))
        pip.append(Pin(f"{toolkit.package}=={toolkit.version}", f"holds SASS {' '.join(toolkit.code.sass)}"))
        pip += [
            Pin(f"{name}=={cuda}.*", "of the same CUDA release as cuBLAS")
            for name, specifier in declared(build).items()
            if name.startswith(("nvidia-cuda-runtime", "nvidia-cuda-nvcc")) and not pinned_series(specifier)
        ]
    else:
        if build.source == "conda":
            conda.append(Pin(f"tensorflow={version}={build.conda_build}", f"the GPU build; {why_tensorflow}"))
        else:
            pip.append(Pin(f"{build.package}=={version}", why_tensorflow))
        if toolkit.package == "cudatoolkit":
            conda.append(Pin(f"cudatoolkit={toolkit.version}", why_cuda))
        else:
            conda.append(Pin(f"cuda-version={cuda}", why_cuda))
        conda.append(Pin(f"cudnn={cudnn.version}", why_cudnn))
        if build.platform == "win-64":
            conda.append(Pin("vs2015_runtime", "the Visual C++ runtime (msvcp140_1.dll) that TensorFlow needs"))
            if (8, 3) <= numbers(cudnn.version) < (9, 2):
                conda.append(Pin("libzlib-wapi", "zlibwapi.dll, which this cuDNN loads"))
        if toolkit.cuda[0] == 11:
            pip.append(Pin("nvidia-cuda-nvcc-cu11==11.8.89", "ptxas for XLA, which cudatoolkit lacks"))
    side = [Pin(pin["require"], pin["why"]) for pin in side_pins(catalog, build, stack)]
    (conda if build.source == "conda" else pip).extend(side)
    return Recipe(conda, pip, bounds(catalog, build, stack))
