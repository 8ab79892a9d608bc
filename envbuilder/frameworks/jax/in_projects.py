"""How JAX and the packages that go with it appear in other people's dependency files."""

import re
from collections.abc import Sequence

from envbuilder.frameworks.jax import names
from envbuilder.model.requirements import UserRequirement
from envbuilder.model.specifiers import overlap

_OLDEST_JAXLIB, _EVERY_JAXLIB_FROM = "0.4.13", "0.4.18"  # on PyPI, which no longer has the others
IN_EXTRA_NAMES = r"jax|flax"
# The end of the address of a page that lists its builds.
OWN_INDEX = r"/jax-releases/[\w.]*$|/jax(lib)?_\w*releases\.html$"

_CUDA_OF_THE_PLAIN_EXTRA = 12
_EXTRA_WITH_WHEELS = r"cuda(\d\d)?(-pip)?|with-cuda"
_TPU_PARTS = r"libtpu(-nightly)?"
# Each version of these suits only the releases of its own time.
_COMPANIONS = r"chex|dm-haiku|equinox|flax|numpyro|optax|orbax(-checkpoint)?"
_OTHER_USERS = (
    r"blackjax|brax|diffrax|distrax|dm-pix|e3nn-jax|evosax|gymnax|jax-md|jaxline|jaxopt|jraph|lineax|mctx|mujoco-mjx"
    r"|netket|objax|optimistix|ott-jax|penzai|rlax"
)
_IMAGE = r".+/nvidia/jax(:.*)?"  # its tag gives only a month or a day


def says_the_release(name: str) -> bool:
    """Return whether a package's version is the release of JAX that the project has."""
    return name in names.PACKAGES


def is_part_of_a_build(name: str) -> bool:
    """Return whether a package holds JAX's code for some kind of device."""
    return names.cuda_major_of_plugin(name) is not None or re.fullmatch(_TPU_PARTS, name) is not None


def goes_with_a_release(name: str) -> bool:
    """Return whether a version of this package that suits one release is unlikely to suit another."""
    return re.fullmatch(_COMPANIONS, name) is not None


def needs_it(package: UserRequirement) -> bool:
    """Return whether a package, as far as its name tells, is of no use without JAX."""
    return re.fullmatch(f"{_COMPANIONS}|{_OTHER_USERS}", package.name) is not None


def plugin_asked_for(lines: Sequence[UserRequirement]) -> int | None:
    """Return the major of CUDA for which pip's lines ask for JAX's GPU code; None if they ask for none."""
    for line in lines:
        if major := names.cuda_major_of_plugin(line.name):
            return major
        words = " ".join([*line.extras, line.specifier, line.url]) if line.name in names.PACKAGES else ""
        if found := re.search(r"cuda(\d\d)?", words):
            return int(found[1] or _CUDA_OF_THE_PLAIN_EXTRA)
    return None


def asks_for_cuda_wheels(lines: Sequence[UserRequirement]) -> bool:
    """Return whether pip's lines have an extra that brings NVIDIA's wheels for JAX, and not the system's CUDA."""
    own = [line for line in lines if line.name == names.PACKAGE or names.cuda_major_of_plugin(line.name)]
    return any(re.fullmatch(_EXTRA_WITH_WHEELS, extra) for line in own for extra in line.extras)


def requirements_of_image(image: str) -> list[str]:
    """Return the requirements that a container image stands for; none if it is not one of JAX's."""
    return [f"{names.PACKAGE}[cuda]"] if re.fullmatch(_IMAGE, image) else []


def nearest_for_cpus(releases: str) -> str:
    """Return these releases if PyPI still has a jaxlib for one of them, and else the next for which it has."""
    if overlap(releases, f"=={_OLDEST_JAXLIB}") or overlap(releases, f">={_EVERY_JAXLIB_FROM}"):
        return releases
    return f"=={_EVERY_JAXLIB_FROM if overlap(releases, f'>{_OLDEST_JAXLIB}') else _OLDEST_JAXLIB}"
