"""A machine and a stack, with what the catalogue knows of them: the input of every rule."""

from __future__ import annotations

from envbuilder.catalog.model import Catalog
from envbuilder.machine import drivers
from envbuilder.machine.model import Machine
from envbuilder.model.findings import Severity
from envbuilder.model.versions import Numbers, numbers
from envbuilder.selection.stack import Stack, find_build, find_cublas, find_cudnn


class Case:
    def __init__(self, machine: Machine, stack: Stack, catalog: Catalog) -> None:
        self.machine, self.stack, self.catalog = machine, stack, catalog
        self.gpus = {gpu.capability: gpu for gpu in machine.gpus if gpu.capability}
        self.entry = find_build(catalog, stack, machine.platform)
        # Nothing about CUDA applies to a build without GPU code.
        self.build = self.entry if self.entry and self.entry.code else None
        # A version without a patch stands for the minor's last.
        is_open = len(numbers(stack.tensorflow or "")) < 3
        self.release = self.entry.version if self.entry and is_open else stack.tensorflow or ""
        self.name = f"TensorFlow {stack.tensorflow}"
        self.cuda: Numbers | None = stack.cuda or (self.build.cuda if self.build else None)
        self.cudnn = find_cudnn(catalog, stack.cudnn, self.cuda) if stack.cudnn else None
        self.cublas = find_cublas(catalog, stack.cuda) if stack.cuda else None
        self.driver_cuda = drivers.max_cuda(machine)
        # Another packager's build of the same version may have been made with other libraries.
        self.borrowed = bool(self.entry and stack.source == "conda" != self.entry.source)
        self.fatal: Severity = "warning" if self.borrowed else "error"
