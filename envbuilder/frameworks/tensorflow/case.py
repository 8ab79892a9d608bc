"""The input of TensorFlow's rules: a machine and a stack, with the build that speaks for it."""

from envbuilder.catalog.model import Catalog
from envbuilder.cuda.case import CudaCase
from envbuilder.frameworks.tensorflow.builds import find_build, is_same_conda_build
from envbuilder.frameworks.tensorflow.devices import is_passed_over
from envbuilder.machine.model import Machine
from envbuilder.model.stack import PartialStack


class Case(CudaCase):
    def __init__(self, machine: Machine, stack: PartialStack, catalog: Catalog, with_build: bool = True) -> None:
        """Look the build up. Without one, the rules find only what is true of any build."""
        self.build = find_build(catalog, stack, machine.platform) if with_build else None
        # Nothing about CUDA applies to a build without GPU code.
        self.gpu_build = self.build if self.build and self.build.code else None
        # A conda build that is not known is judged as the nearest that is. It may have been made quite differently.
        self.is_borrowed = bool(self.build and stack.source == "conda" and not is_same_conda_build(self.build, stack))
        # A version without a patch stands for the minor's last.
        self.version = self.build.version if self.build and len(stack.release) < 3 else stack.tensorflow
        self.name = stack.title
        built_for = self.gpu_build.cuda if self.gpu_build else ()
        super().__init__(machine, stack, catalog, built_for, is_certain=not self.is_borrowed)
        self.used_gpus = [gpu for gpu in machine.gpus if not is_passed_over(gpu, machine.gpus)]
        self.gpus = {gpu.capability: gpu for gpu in self.used_gpus if gpu.capability}
