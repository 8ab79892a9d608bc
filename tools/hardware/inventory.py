"""A child of part 3: say which frameworks this Python has, without importing them."""

import importlib.util
import os
import platform
import sys

from tools.hardware.answers import answer

FRAMEWORKS = ("tensorflow", "torch", "jax")


def main() -> None:
    prefix = os.path.realpath(sys.prefix)
    found = {}
    for name in FRAMEWORKS:
        spec = importlib.util.find_spec(name)
        if spec and spec.origin:  # a mere folder of that name has no origin
            found[name] = {"is_in_prefix": os.path.realpath(spec.origin).startswith(prefix + os.sep)}
    answer({"prefix": prefix, "version": platform.python_version(), "frameworks": found})


if __name__ == "__main__":
    main()
