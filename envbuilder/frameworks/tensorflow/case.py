"""The input of TensorFlow's rules: a machine and a stack, with the build that speaks for it."""

from envbuilder.catalog.model import Catalog
from envbuilder.cuda.case import CudaCase
from envbuilder.frameworks.tensorflow.builds import find_build
from envbuilder.frameworks.tensorflow.devices import is_passed_over
from envbuilder.machine.model import Machine
from envbuilder.model.stack import PartialStack


class Case(CudaCase):
    def __init__(self, machine: Machine, stack: PartialStack, catalog: Catalog) -> None:
        self.build = find_build(catalog, stack, machine.platform)
        # Nothing about CUDA applies to a build without GPU code.
        self.gpu_build = self.build if self.build and self.build.code else None
        # conda's build is judged as PyPI's where it is not known. It may have been made with other libraries.
        self.is_borrowed = self.build is not None and stack.source == "conda" and self.build.source != "conda"
        # A version without a patch stands for the minor's last.
        self.version = self.build.version if self.build and len(stack.release) < 3 else stack.tensorflow
        self.name = stack.title
        built_for = self.gpu_build.cuda if self.gpu_build else ()
        super().__init__(machine, stack, catalog, built_for, is_certain=not self.is_borrowed)
        self.used_gpus = [gpu for gpu in machine.gpus if not is_passed_over(gpu, machine.gpus)]
        self.gpus = {gpu.capability: gpu for gpu in self.used_gpus if gpu.capability}
