"""The input of a framework's rules: a machine and a stack of that one framework, with the build that speaks for it."""

from collections.abc import Callable, Iterator

from envbuilder.catalog.model import Build, Catalog
from envbuilder.cuda.case import CudaCase
from envbuilder.frameworks.builds import is_same_conda_build
from envbuilder.machine.model import Gpu, Machine
from envbuilder.model.findings import Finding
from envbuilder.model.stack import PartialStack


class Case(CudaCase):
    def __init__(
        self,
        machine: Machine,
        stack: PartialStack,
        catalog: Catalog,
        build: Build | None,
        used_gpus: list[Gpu] | None = None,
    ) -> None:
        """Without a build, the rules find only what is true of any. By default the framework uses every GPU."""
        self.build = build
        # Nothing about CUDA applies to a build without GPU code.
        self.gpu_build = build if build and build.code else None
        # A conda build that is not known is judged as the nearest that is. It may have been made quite differently.
        self.is_borrowed = bool(build and stack.source == "conda" and not is_same_conda_build(build, stack))
        # A version without a patch stands for the minor's last.
        self.version = build.version if build and len(stack.release) < 3 else stack.version
        self.name = stack.title
        self.section = catalog.of(stack.lead)
        built_for = self.gpu_build.cuda if self.gpu_build else ()
        super().__init__(machine, stack, catalog, built_for, is_certain=not self.is_borrowed)
        self.used_gpus = list(machine.gpus) if used_gpus is None else used_gpus
        self.gpus = {gpu.capability: gpu for gpu in self.used_gpus if gpu.capability}


Rule = Callable[[Case], Iterator[Finding]]
