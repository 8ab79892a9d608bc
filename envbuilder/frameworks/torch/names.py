"""The names under which PyTorch is published. No other module lists them. All are in normalised form."""

from envbuilder.model.kinds import TITLES, Framework
from envbuilder.model.versions import Numbers

FRAMEWORK: Framework = "torch"
TITLE = TITLES[FRAMEWORK]
PACKAGE = "torch"
# Each release of these is built for one release of torch, and for its CUDA.
DOMAIN_LIBRARIES = ("torchvision", "torchaudio")
PACKAGES = (PACKAGE, *DOMAIN_LIBRARIES)
CONDA_PACKAGES = ("pytorch", "pytorch-gpu", "pytorch-cpu")  # the others are only labels on the first
CONDA_CPU_LABELS = ("pytorch-cpu", "cpuonly")  # with one of these, conda takes a build without GPU code
CONDA_CUDA_LABEL = "pytorch-cuda"  # its version is the CUDA of the build that conda takes
TRITON = "triton"  # the compiler of its kernels, which it pins
INDEX = "pytorch"  # the name of PyTorch's own index, which has a part for each variant


def variant_for(cuda: Numbers) -> str:
    """Return the variant that is built for a CUDA: cu126 for 12.6."""
    return f"cu{cuda[0]}{cuda[1]}"


def ties_to(variant: str) -> dict[str, str]:
    """Return the part of PyTorch's index from which each of its packages comes, for one variant."""
    return dict.fromkeys(PACKAGES, f"{INDEX}/{variant}")
