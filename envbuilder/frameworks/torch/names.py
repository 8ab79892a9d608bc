"""The names under which PyTorch is published. No other module lists them. All are in normalised form."""

from envbuilder.model.kinds import TITLES, Framework

FRAMEWORK: Framework = "torch"
TITLE = TITLES[FRAMEWORK]
PACKAGE = "torch"
# Each release of these is built for one release of torch, and for its CUDA.
DOMAIN_LIBRARIES = ("torchvision", "torchaudio")
PACKAGES = (PACKAGE, *DOMAIN_LIBRARIES)
INDEX = "pytorch"  # the name of PyTorch's own index, which has a part for each variant
