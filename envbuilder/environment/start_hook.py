"""Activate an environment from within its own Python, when that was started directly, as an editor does.

envbuilder copies this file into site-packages, where a .pth file calls `start` each time Python starts. So it stands
alone, keeps to Python 3.6, and imports nothing that Python has not loaded by then: not even `typing`.
"""

import os
import site
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, Sequence, Tuple

    Change = Tuple[str, str, str, str, str]  # the fields of a VariableChange


def start(
    prefix: str,
    changes: "Sequence[Change]",
    frameworks: "Sequence[str]",
    library_folder: str,
    libraries: "Sequence[str]",
    driver_libraries: "Sequence[str]",
    loader_cache: str,
) -> None:
    """Make `changes` to the variables, and have CUDA's `libraries` loaded before any of the modules `frameworks` is."""
    prefix, library_folder = _native(prefix), _native(library_folder)
    own_folder = os.path.realpath(os.path.dirname(__file__))
    if not own_folder.startswith(os.path.join(os.path.realpath(prefix), "")):
        sys.meta_path.insert(0, _BeforeImport(frameworks, lambda: _warn_of_move(prefix)))
        return
    changes = [change for change in changes if not change[-1] or _is_only_driver(change[-1], loader_cache)]
    driver_folders = [os.path.dirname(change[-1]) for change in changes if change[-1]]

    def load_cuda() -> None:
        for name in driver_libraries if driver_folders else ():
            _load_first([name, *(os.path.join(folder, name) for folder in driver_folders)])
        for name in libraries:
            _load_first([os.path.join(library_folder, name)])

    # The loader read its search path when the process started. It also finds a library that is loaded already.
    if libraries and not _is_on_search_path(library_folder):
        sys.meta_path.insert(0, _BeforeImport(frameworks, load_cuda))
    if not _is_activated(prefix):
        _activate(prefix, changes)


class _BeforeImport:
    """An import finder that finds nothing, and calls a function when the first of some modules is looked for."""

    def __init__(self, modules: "Sequence[str]", function: "Callable[[], None]") -> None:
        self._modules = modules
        self._function = function
        self._is_done = False  # it cannot leave sys.meta_path while Python goes through that list

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in self._modules and not self._is_done:
            self._is_done = True
            self._function()


def _native(text: str) -> str:
    """Return text as this Python spells its UTF-8 bytes. In the C locale, 3.6 could not encode it otherwise."""
    return text if sys.platform == "win32" else os.fsdecode(text.encode("utf-8", "surrogateescape"))


def _warn_of_move(prefix: str) -> None:
    message = "warning: this environment was built at {}, and may not find CUDA here; run `envbuilder install`"
    print(message.format(prefix), file=sys.stderr)


def _is_same(first: str, second: str) -> bool:
    try:
        return os.path.samefile(first, second)
    except OSError:
        return False


def _is_on_search_path(folder: str) -> bool:
    return any(_is_same(entry, folder) for entry in os.environ.get("LD_LIBRARY_PATH", "").split(":"))


def _is_activated(prefix: str) -> bool:
    """Return whether a parent has set the variables. CONDA_PREFIX alone does not show it: editors set that too."""
    has_our_mark = any(name == "ENVBUILDER_ENV" or name.startswith("_ENVBUILDER_") for name in os.environ)
    return has_our_mark and _is_same(os.environ.get("CONDA_PREFIX", ""), prefix)


def _is_only_driver(path: str, loader_cache: str) -> bool:
    """Return whether a driver's library exists, and the loader has none of its own to prefer."""
    if not os.path.exists(path):
        return False
    try:
        with open(loader_cache, "rb") as stream:
            return os.fsencode(os.path.basename(path)) not in stream.read()
    except OSError:
        return True


def _load_first(paths: "Sequence[str]") -> None:
    """Load the first of these libraries that can be. If none can, the framework will say so when it needs one."""
    import ctypes

    for path in paths:
        try:
            ctypes.CDLL(path)
        except OSError:
            continue
        return


def _activate(prefix: str, changes: "Sequence[Change]") -> None:
    is_virtual = not _is_same(sys.prefix, prefix)  # a venv on top of this one keeps its own programs first
    before = dict(os.environ)
    for action, name, value, separator, _ in changes:
        value, earlier = _native(value), os.environ.get(name, "")
        if action == "set" or not earlier:
            os.environ[name] = value
        elif action == "append" or (is_virtual and name == "PATH"):
            os.environ[name] = earlier + separator + value
        elif action == "prepend":
            os.environ[name] = value + separator + earlier
    if not sys.flags.ignore_environment:
        for name, value in os.environ.items():
            if value and value != before.get(name):
                _heed(name, value)


def _heed(name: str, value: str) -> None:
    """Do what Python would have done about a variable, had that been set before it started."""
    if name == "PYTHONPYCACHEPREFIX" and getattr(sys, "pycache_prefix", "") is None:
        sys.pycache_prefix = value
    elif name == "PYTHONDONTWRITEBYTECODE" and value != "0":
        sys.dont_write_bytecode = True
    elif name == "PYTHONNOUSERSITE" and value != "0":
        _forget_user_site()
    elif name == "PYTHONPATH":
        folders = [os.path.abspath(folder) for folder in value.split(os.pathsep)]
        sys.path[:0] = [folder for folder in folders if folder not in sys.path]


def _forget_user_site() -> None:
    """Take the user's own site-packages off the module path, with what its .pth files have added after it."""
    standard_library, own_site = os.path.dirname(os.__file__), os.path.dirname(__file__)
    if site.ENABLE_USER_SITE and site.USER_SITE in sys.path and own_site in sys.path:
        first, end = sys.path.index(site.USER_SITE), sys.path.index(own_site)
        if standard_library not in sys.path[first:end]:  # or else PYTHONPATH names it
            del sys.path[first:end]
    site.ENABLE_USER_SITE = False
