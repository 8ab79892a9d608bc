"""The input of the CUDA rules: a machine and a stack's CUDA, with what the catalogue knows of them."""

from envbuilder.catalog.model import Catalog
from envbuilder.cuda.libraries import find_cublas, find_cudnn
from envbuilder.machine import drivers
from envbuilder.machine.model import Machine
from envbuilder.model.findings import Severity
from envbuilder.model.kinds import DEFAULT_FRAMEWORK
from envbuilder.model.stack import PartialStack
from envbuilder.model.versions import Driver, Numbers


class CudaCase:
    """A framework's rules add their own facts to these."""

    def __init__(
        self, machine: Machine, stack: PartialStack, catalog: Catalog, built_for: Numbers, is_certain: bool
    ) -> None:
        """Look the libraries up.

        `built_for` is the CUDA of the framework's build, which counts where the stack names none. `is_certain` says
        that the catalogue describes that very build, and not only one of the same version.
        """
        self.machine = machine
        self.stack = stack
        self.catalog = catalog
        self.gpus = {gpu.capability: gpu for gpu in machine.gpus if gpu.capability}
        self.driver_cuda = drivers.max_cuda(machine)
        self.cuda = stack.cuda or built_for
        self.cudnn = find_cudnn(catalog, stack.cudnn, self.cuda, machine.platform) if stack.cudnn else None
        self.cublas = find_cublas(catalog, stack.cuda, machine.platform) if stack.cuda else None
        # How much it weighs that the build's facts speak against the stack.
        self.build_severity: Severity = "error" if is_certain else "warning"

    @property
    def replan(self) -> str:
        """The fix for a stack that does not suit the machine."""
        lead = self.stack.lead
        option = "" if lead == DEFAULT_FRAMEWORK else f" --framework {lead}"
        return f"`envbuilder plan{option}` chooses a stack that suits this machine"

    @property
    def cuda_ceiling(self) -> Numbers | None:
        """The newest CUDA that the driver runs or, for an unknown driver, that these GPUs' last driver does."""
        last_branch = drivers.last_driver(self.machine)
        if self.machine.driver or self.driver_cuda or not last_branch:
            return self.driver_cuda
        return drivers.cuda_of(Driver.of_branch(last_branch), self.machine.os) or _OLDER_THAN_THE_TABLE


_OLDER_THAN_THE_TABLE = (6, 5)
