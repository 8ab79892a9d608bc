"""The steps that prove a framework. Each framework's probe fills in how it computes."""

import abc
import os
import re
import sys
from types import MappingProxyType
from typing import Any, List, Mapping, NamedTuple, Optional, Sequence, Tuple

from envbuilder.frameworks.probing.arithmetic import compare_values, random_array, reference_convolution
from envbuilder.frameworks.probing.driver import MIB, WORKING_MIB, ask_driver
from envbuilder.frameworks.probing.libraries import (
    Loaded,
    have_cudnn_open_its_parts,
    loaded_among,
    open_as_part_of,
    version_of,
)
from envbuilder.frameworks.probing.protocol import CPU_ONLY_BUILD, Failure, NotTried, describe

Array = Any  # NumPy's
Tensor = Any  # the framework's

LEARNING_RATE = 0.001  # Adam's usual one
_MATCHES = "matches NumPy"
_MAIN_LIBRARIES = ("cublas", "cudnn")  # whose versions are reported
_LARGE_ALLOCATION_MIB = 4096  # some drivers fail only from this size on
_OUT_OF_MEMORY = r"out of memory|resource_?exhausted"  # in each framework's error for that


class Request(NamedTuple):
    """What the probe is asked. It arrives as JSON."""

    frameworks: Sequence[str]  # one to prove, or several to import in this order
    gpu: Optional[str] = None  # the name of the one that is visible
    capabilities: Sequence[Sequence[int]] = ()  # of which the GPU must have one
    is_cpu_only: bool = False  # by choice
    is_locked: bool = True  # envbuilder built the environment, so all that is loaded must come from it
    stems: Sequence[str] = ()  # how the names of CUDA's libraries start
    files: Mapping[str, str] = MappingProxyType({})  # of the libraries on the way to a convolution, by stem
    versions: Mapping[str, str] = MappingProxyType({})  # in the lock, by stem


class Imported(NamedTuple):
    """What a framework says of itself once it is imported."""

    version: str
    file: str
    is_built_with_cuda: bool
    why_not: str = ""


class Probe(abc.ABC):
    """Takes a framework through its steps. The method `step_NAME` is the step NAME, and returns its detail."""

    TITLE = ""
    STEPS: Tuple[str, ...] = ("import", "libraries", "devices", "convolution", "elementwise", "training", "allocation")
    # The framework's own names for them.
    CPU = ""
    GPU = ""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.device = self.CPU
        self.is_stuck = False  # any further call into the framework would deadlock
        self._imported = Imported("", "", False)

    @abc.abstractmethod
    def load(self) -> Imported:
        """Import the framework."""

    @abc.abstractmethod
    def open_libraries(self) -> Tuple[List[Loaded], List[str]]:
        """Have the framework open CUDA's libraries by its own search. Return them, and what could not be opened."""

    @abc.abstractmethod
    def list_gpus(self) -> List[Sequence[int]]:
        """Return the compute capability of each GPU that the framework lists; an empty one where it does not say."""

    @abc.abstractmethod
    def fetch(self, tensor: Tensor) -> Tuple[str, Array]:
        """Return the device that a tensor is on, and its values."""

    @abc.abstractmethod
    def convolve(self, image: Array, kernel: Array, upstream: Array) -> Sequence[Tensor]:
        """Return what `reference_convolution` does."""

    @abc.abstractmethod
    def calculate(self, array: Array) -> Sequence[Tensor]:
        """Return x * x + x, tanh(x), sqrt(exp(x)), and the product of x and its transpose."""

    @abc.abstractmethod
    def train(self, inputs: Array, targets: Array) -> Array:
        """Return the weights of a linear layer that starts at zero, after one step of Adam on the squared error."""

    @abc.abstractmethod
    def fill(self, shape: Tuple[int, int], value: float, last: int) -> Tensor:
        """Fill a matrix of float32, and return the `last` values of its last row as a matrix."""

    def start(self) -> None:  # noqa: B027 (most need nothing)
        """Make ready to compute."""

    def step_import(self) -> str:
        imported = self._imported = self.load()
        title = "{} {}".format(self.TITLE, imported.version)
        if self.request.is_locked and not self._is_own(imported.file):
            raise Failure(_from_outside(imported.file))
        if self.request.is_cpu_only:
            return title + ", for a CPU target"
        if imported.is_built_with_cuda:
            return title + ", built with CUDA"
        if self.request.is_locked or self.request.gpu:
            raise Failure(": ".join(filter(None, [title + " " + CPU_ONLY_BUILD, imported.why_not])))
        return title + ", without CUDA"

    def step_libraries(self) -> str:
        if self.request.is_cpu_only:
            raise NotTried("skipped", "a CPU target has no CUDA")
        if not self._imported.is_built_with_cuda:
            raise NotTried("skipped", "this build has no CUDA")
        libraries, problems = self.open_libraries()
        outside = [_from_outside(library.path) for library in libraries if not self._is_own(library.path)]
        versions = {library: version_of(library) for library in libraries}
        problems += [problem for library in libraries for problem in self._against_lock(library, versions[library])]
        if problems or (outside and self.request.is_locked):
            raise Failure("\n".join(outside + problems if self.request.is_locked else problems))
        if outside:
            raise NotTried("warning", "\n".join(outside))
        if not libraries:
            raise NotTried("skipped", "{} has opened none here".format(self.TITLE))
        main = sorted("{} {}".format(each.stem, versions[each]) for each in libraries if each.stem in _MAIN_LIBRARIES)
        summary = "{} loaded from this environment".format(len(libraries))
        return "{} ({})".format(summary, ", ".join(main)) if main else summary

    def step_devices(self) -> str:
        listed = self.list_gpus()
        if len(listed) != 1:
            raise Failure("{} lists {} GPUs, and the driver 1".format(self.TITLE, len(listed)))
        seen, wanted = list(listed[0]), [list(each) for each in self.request.capabilities]
        if seen and all(wanted) and seen not in wanted:
            raise Failure("{} lists compute capabilities {}, and the driver {}".format(self.TITLE, [seen], wanted))
        self.device = self.GPU
        return str(self.request.gpu)

    def step_convolution(self) -> str:
        self.start()
        arrays = random_array(4, 18, 16, 8), random_array(3, 3, 8, 16), random_array(4, 16, 14, 16)
        names = ("the convolution", "the input's gradient", "the filter's gradient")
        return self.compare(names, self.convolve(*arrays), reference_convolution(*arrays))

    def step_elementwise(self) -> str:
        self.start()
        import numpy

        a = random_array(64, 33)
        expected = [a * a + a, numpy.tanh(a), numpy.sqrt(numpy.exp(a)), a.dot(a.T)]
        return self.compare(("x * x + x", "tanh", "sqrt(exp(x))", "a matrix product"), self.calculate(a), expected)

    def step_training(self) -> str:
        self.start()
        import numpy

        inputs, targets = random_array(32, 5), random_array(32, 3)
        # Adam's first step moves each weight against its gradient, by the learning rate.
        expected = LEARNING_RATE * numpy.sign(inputs.T.dot(targets))
        compare_values("the trained layer", self.train(inputs, targets), expected)
        return _MATCHES

    def step_allocation(self) -> str:
        """Fill one large tensor, and read its last values."""
        if self.device == self.CPU:
            raise NotTried("skipped", "no GPU")
        self.start()
        import numpy

        _require_room_for_allocation()
        try:
            last = self.fill((_LARGE_ALLOCATION_MIB, MIB // 4), 3.0, 8)
            return self.compare(["the end of a large tensor"], [last], [numpy.full((1, 8), 3.0)])
        except Exception as error:
            if re.search(_OUT_OF_MEMORY, describe(error), re.IGNORECASE):
                _require_room_for_allocation()  # another process may have taken it meanwhile
            raise

    def compare(self, names: Sequence[str], results: Sequence[Tensor], expected: Sequence[Array]) -> str:
        """Check each tensor's device and its values. A framework may fall back to the CPU without a word."""
        for index, name in enumerate(names):
            device, values = self.fetch(results[index])
            if not device.endswith(self.device):
                raise Failure("{} ran on {}, not on {}".format(name, device, self.device))
            compare_values(name, values, expected[index])
        return _MATCHES

    def loaded_libraries(self) -> List[Loaded]:
        """Return the CUDA libraries that are in this process now."""
        return loaded_among(self.request.stems)

    def with_cudnn_parts(self) -> Tuple[List[Loaded], List[str]]:
        """Open the files that cuDNN opens only for a convolution. Return what `open_libraries` does."""
        cudnn = next((library for library in self.loaded_libraries() if library.stem == "cudnn"), None)
        problems = []
        if cudnn and self.request.gpu:
            have_cudnn_open_its_parts(cudnn)
        elif cudnn:
            for name in [name for stem, name in self.request.files.items() if stem.startswith("cudnn_")]:
                try:
                    open_as_part_of(cudnn, name)
                except OSError as error:
                    problems.append(not_loaded(name, error))
        return self.loaded_libraries(), problems

    def _is_own(self, path: str) -> bool:
        """Return whether a file is the environment's. One that is not ours may take packages from other folders."""
        others = [] if self.request.is_locked else [folder for folder in sys.path if folder.endswith("-packages")]
        return any(_is_under(path, folder) for folder in [sys.prefix, *others])

    def _against_lock(self, library: Loaded, version: Optional[str]) -> List[str]:
        """Return what is wrong with a library's version. The lock says nothing of one that the framework brings."""
        locked = self.request.versions.get(library.stem)
        if not locked or not version or _is_under(library.path, os.path.dirname(self._imported.file)):
            return []
        if (locked + ".").startswith(version + "."):
            return []
        return ["{} is version {}, and the lock has {}".format(os.path.basename(library.path), version, locked)]


def not_loaded(name: str, error: object) -> str:
    """Return the problem of a library that cannot be opened, in words that `doctor` knows from TensorFlow's logs."""
    return "Could not load dynamic library '{}'; dlerror: {}".format(name, str(error).strip())


def _from_outside(path: str) -> str:
    return "{} was loaded from outside the environment".format(path)


def _is_under(path: str, folder: str) -> bool:
    start = os.path.join(os.path.normcase(os.path.realpath(folder)), "")
    return os.path.normcase(os.path.realpath(path)).startswith(start)


def _require_room_for_allocation() -> None:
    free = ask_driver().free_mib
    if free < _LARGE_ALLOCATION_MIB + WORKING_MIB:
        raise NotTried("skipped", "only {} MiB of the GPU's memory are known to be free".format(free))
