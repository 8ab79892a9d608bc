"""Run the probe in any conda environment or venv, with whichever frameworks it holds, and write nothing into it.

`make test-gpu` uses this on machines where nothing can be installed, so it needs only the standard library.
"""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from envbuilder.diagnosis.python_environment import PythonEnvironment
from envbuilder.environment.generation import Generation
from envbuilder.frameworks.identify import bystanders_among
from envbuilder.frameworks.variables import probe_variables
from envbuilder.machine import live
from envbuilder.model.errors import InputError
from envbuilder.model.kinds import FRAMEWORKS, Framework
from envbuilder.model.stack import PartialStack
from envbuilder.model.versions import Numbers, show
from envbuilder.system import processes
from envbuilder.verify import per_gpu, runner
from envbuilder.verify.slots import Slot
from envbuilder.verify.subject import Subject

_OLDEST_PYTHON = (3, 6)
_SECONDS_TO_LIST = 60
# Says which of its arguments can be imported, and imports none. A mere folder of such a name has no location.
_DESCRIBE = """\
import sys
sys.path[:] = filter(None, sys.path)
import json
modules = []
if sys.version_info >= {oldest}:
    from importlib.util import find_spec
    modules = [spec.name for spec in map(find_spec, sys.argv[1:]) if spec and spec.has_location]
print(json.dumps(modules))
"""


class AnyEnvironment(NamedTuple):
    """A Python, the variables that it is used with, and what it says of itself."""

    python: Path
    variables: Mapping[str, str]
    prefix: Path
    version: Numbers
    modules: Sequence[str]  # of the frameworks and NumPy
    bystanders: Mapping[Framework, PartialStack]  # the frameworks that are there beside the one for the GPU

    def subject(self) -> Subject:
        """Return what there is to prove. Raise if the probe has nothing to do here, or cannot run."""
        if generation := Generation.read(self.prefix):
            return Subject.of(generation)
        where = str(self.python)
        if self.version < _OLDEST_PYTHON:
            raise InputError(f"is Python {show(self.version)}, and the checks need {show(_OLDEST_PYTHON)}", where=where)
        frameworks = tuple(each for each in FRAMEWORKS if each in self.modules and each not in self.bystanders)
        if not frameworks:
            raise InputError("has no TensorFlow, PyTorch or JAX", where=where, hint="give an environment that has one")
        if "numpy" not in self.modules:
            raise InputError("has no NumPy, which gives the right answers", where=where, hint="install numpy there")
        return Subject(frameworks)

    def probe(self, subject: Subject, slots: Sequence[Slot], timeout: float | None = None) -> per_gpu.Probed:
        """Take the steps on each of these GPUs, or on the CPU."""
        interpreter = runner.Interpreter([str(self.python)], {**self.variables, **probe_variables(subject.frameworks)})
        outputs = runner.run_here(interpreter, subject, slots, runner.time_limit_for(slots, timeout))
        return per_gpu.sum_up(subject, outputs)


def look_into(environment: PythonEnvironment) -> AnyEnvironment:
    """Ask a Python what it has."""
    python, variables = environment.python, environment.variables
    # Its own programs come first, as when a venv is activated. XLA may look for ptxas among them.
    search_path = os.pathsep.join(filter(None, [str(python.parent), variables.get("PATH")]))
    variables = {**variables, "PATH": search_path}
    command = [str(python), "-c", _DESCRIBE.format(oldest=_OLDEST_PYTHON), *FRAMEWORKS, "numpy"]
    try:
        done = processes.run(command, env=variables, timeout=_SECONDS_TO_LIST)
        modules = json.loads(done.output.splitlines()[-1])
    except OSError as error:
        raise InputError(f"cannot be run: {error.strerror}", where=str(python)) from None
    except (ValueError, IndexError):
        last_words = done.errors.strip().rpartition("\n")[2] or "it gave no answer"
        raise InputError(f"cannot list its modules: {last_words}", where=str(python)) from None
    importable = [framework for framework in FRAMEWORKS if framework in modules]
    bystanders = bystanders_among(importable, environment.packages, live.host_system().platform)
    return AnyEnvironment(python, variables, environment.prefix, environment.version, modules, bystanders)
