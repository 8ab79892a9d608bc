"""`python -m tools.hardware`. It needs only the standard library, so that it runs where nothing can be installed."""

import importlib
import sys


def _find_toml_reader() -> None:
    """Give Python 3.10, which has no tomllib, the tomli that is installed or else the one inside pip."""
    for name in ("tomli", "pip._vendor.tomli"):
        try:
            sys.modules["tomli"] = importlib.import_module(name)
        except ImportError:
            continue
        return
    sys.exit("error: this needs Python 3.11 or later, or 3.10 with pip or tomli")


if __name__ == "__main__":
    if sys.version_info < (3, 11):
        _find_toml_reader()
    from tools.hardware.command import main

    sys.exit(main())
