"""How TensorFlow and the packages that go with it appear in other people's dependency files."""

import re

from envbuilder.frameworks.tensorflow import names
from envbuilder.frameworks.tensorflow.releases import FIRST_WITH_GPU_IN_PLAIN_NAME
from envbuilder.model.requirements import UserRequirement
from envbuilder.model.specifiers import implies
from envbuilder.model.versions import numbers

KERAS = "keras"

# conda's labels for a variant, which say the release as the main names do.
_CONDA_VARIANTS = r"tensorflow-(mkl|eigen)|tensorflow-gpu-base|tensorflow-aarch64"
_CONDA_KERAS = r"keras(-gpu|-base)?"
# TensorFlow installs these itself, and projects do not import them.
_INNER_PARTS = (
    r"(tensorflow|tensorflow-gpu|tensorflow-cpu|tf)-estimator(-nightly)?|tensorflow-(io-gcs-filesystem|tensorboard)"
    r"|tensorboard-(data-server|plugin-wit)|(keras|tb)-nightly"
)
# Projects import these, and the release decides their version.
_FOLLOWERS = rf"{names.DASHBOARD}|keras-(applications|preprocessing)"
# Each version of these is made for one release, or for a few.
_COMPANIONS = (
    r"keras|tf-keras|keras-(hub|nlp|cv)|tf-models-official|tf-agents|tensorflow-(addons|probability|text|io|hub"
    r"|datasets|metadata|model-optimization|decision-forests|transform|serving-api)"
)
_NAMED_AFTER_IT = r"(tensorflow|tf|keras)-.+"
_FOR_OTHER_GPUS = r"tensorflow-(metal|deps|directml-plugin)"
# From the first of these Keras is a package of its own, and up to the last it has TensorFlow's minor.
_RELEASES_THAT_FIX_KERAS = ">=2.6.dev0,<2.16"
IN_EXTRA_NAMES = r"tf\d?|tensorflow"
# Unlike Keras 3, Probability, Datasets and TensorBoard, these have no use beside another framework alone.
_USERS = (
    r"tf-(keras|models-official|agents|slim)|tf2onnx|dm-sonnet|tflearn|spleeter|tensorflow-(addons|text|io|hub"
    r"|model-optimization|decision-forests|transform|graphics|gan|recommenders|ranking)"
)
_KERAS_FOR_TENSORFLOW_ALONE = "<3"

_OWN_IMAGE = r"(.+/)?tensorflow/tensorflow(:(?P<release>\d+\.\d+(\.\d+)?)?.*)?"
_NVIDIA_IMAGE = r".+/nvidia/tensorflow(:(.*-tf(?P<major>[12])\b)?.*)?"
# Its tag gives a month, and only the major.
_IN_NVIDIA_IMAGE = {"1": f"{names.GPU_PACKAGE}==1.15.*", "2": f"{names.PACKAGE}>=2", None: names.PACKAGE}


def says_the_release(name: str) -> bool:
    """Return whether a package's version is the release of TensorFlow that the project has."""
    return names.is_tensorflow(name) or re.fullmatch(_CONDA_VARIANTS, name) is not None


def is_conda_keras(name: str) -> bool:
    return re.fullmatch(_CONDA_KERAS, name) is not None


def is_inner_part(name: str) -> bool:
    """Return whether TensorFlow installs this package for its own use."""
    return re.fullmatch(_INNER_PARTS, name) is not None


def is_for_other_gpus(name: str) -> bool:
    """Return whether this is a plug-in for Apple's GPUs or for DirectML."""
    return re.fullmatch(_FOR_OTHER_GPUS, name) is not None


def fixes_keras(releases: str) -> bool:
    """Return whether each release in a range decides the version of Keras itself."""
    return implies(releases, _RELEASES_THAT_FIX_KERAS)


def follows_the_release(name: str) -> bool:
    """Return whether projects import this package, and TensorFlow decides its version."""
    return re.fullmatch(_FOLLOWERS, name) is not None


def needs_it(package: UserRequirement) -> bool:
    """Return whether a package, as far as its name and versions tell, is of no use without TensorFlow."""
    if is_conda_keras(package.name):
        return implies(package.specifier, _KERAS_FOR_TENSORFLOW_ALONE)
    return re.fullmatch(_USERS, package.name) is not None


def is_of_the_family(name: str) -> bool:
    """Return whether a package goes with TensorFlow, so that conda's build of it would bring conda's TensorFlow."""
    return goes_with_a_release(name) or re.fullmatch(_NAMED_AFTER_IT, name) is not None


def goes_with_a_release(name: str) -> bool:
    """Return whether a version of this package that suits one release is unlikely to suit another."""
    return re.fullmatch(f"{_INNER_PARTS}|{_FOLLOWERS}|{_COMPANIONS}", name) is not None


def requirements_of_image(image: str) -> list[str]:
    """Return the requirements that a container image stands for; none if it is not one of TensorFlow's."""
    if own := re.fullmatch(_OWN_IMAGE, image):
        release = own["release"] or ""
        wildcard = ".*" if release.count(".") == 1 else ""
        is_under_gpu_name = "-gpu" in image and numbers(release)[:2] < FIRST_WITH_GPU_IN_PLAIN_NAME
        package = names.GPU_PACKAGE if is_under_gpu_name else names.PACKAGE
        return [f"{package}=={release}{wildcard}" if release else names.PACKAGE]
    if nvidias := re.fullmatch(_NVIDIA_IMAGE, image):
        return [_IN_NVIDIA_IMAGE[nvidias["major"]]]
    return []
