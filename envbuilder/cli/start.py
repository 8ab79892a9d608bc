"""The program's entry point. It asks the driver first, since that takes as long as loading the command."""

import gc
import sys
from collections.abc import Sequence
from typing import NoReturn

from envbuilder.system.processes import Background

# These commands ask this machine's driver, unless one of these options turns them elsewhere.
_DETECTING_COMMANDS = ("detect", "plan", "create", "install")
_OPTIONS_THAT_SPARE_THE_DRIVER = ("--gpu", "--driver", "--os", "--from", "--via", "--slurm", "--help", "-h")
# Of a thread at the interpreter. One that starts a solver waits this long after each system call, if another is busy.
_SECONDS_PER_TURN = 0.0005


def start() -> NoReturn:
    """Run the command line of this process, and end it."""
    gc.set_threshold(1_000_000)  # imports make many objects and no garbage
    sys.setswitchinterval(_SECONDS_PER_TURN)
    early_probe = None
    if will_detect(sys.argv[1:]):
        from envbuilder.machine.collecting import collect_readings

        early_probe = Background(collect_readings)

    from envbuilder.cli.main import main

    main(early_probe)


def will_detect(arguments: Sequence[str]) -> bool:
    """Guess whether a command line will ask this machine's driver. A wrong guess costs only time."""
    if not arguments or arguments[0] not in _DETECTING_COMMANDS:
        return False
    return not any(word.startswith(_OPTIONS_THAT_SPARE_THE_DRIVER) for word in arguments)
