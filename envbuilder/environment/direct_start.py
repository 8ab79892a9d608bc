"""Give a build the hook by which its Python activates itself. start_hook.py is the hook."""

import contextlib
import graphlib
import os
from pathlib import Path

from envbuilder.catalog import objects
from envbuilder.cuda.layout import is_opened_by_name
from envbuilder.cuda.names import LINUX_DRIVER_LIBRARIES
from envbuilder.environment import activation, cuda_links, launch, package_scripts
from envbuilder.environment.activation import VariableChange
from envbuilder.environment.installation import Installation
from envbuilder.environment.layout import HOOK_CALL, HOOK_MODULE, site_packages_of
from envbuilder.system import files

_SOURCE = Path(__file__).with_name("start_hook.py")


def add_hook(installation: Installation) -> None:
    """Write the hook into a build. It is two new files, so nothing that the cache shares is touched."""
    prefix = installation.generation.prefix
    library_folder = prefix / cuda_links.LIBRARY_FOLDER
    arguments = {
        "prefix": str(prefix),
        "changes": [tuple(change) for change in _changes(installation)],
        "frameworks": list(installation.stack.versions),
        "library_folder": str(library_folder),
        "libraries": _in_loading_order(library_folder),
        "driver_libraries": LINUX_DRIVER_LIBRARIES,
        "loader_cache": str(activation.LOADER_CACHE),
    }
    module = Path(HOOK_MODULE).stem
    for site in site_packages_of(prefix):
        files.write_atomically(site / HOOK_MODULE, _SOURCE.read_bytes())
        # Python runs a line of a .pth file that starts with `import`, and reads it in the locale's encoding.
        files.write_atomically(site / HOOK_CALL, f"import {module}; {module}.start(**{arguments!a})\n")


def _changes(installation: Installation) -> list[VariableChange]:
    """Return what `run` does to the variables, in its order."""
    environment, _, generation = installation
    prefix = generation.prefix
    changes = activation.all_changes(prefix, generation.record.variables, generation.stack)
    changes.append(VariableChange("set", launch.ENVIRONMENT_NAME, environment.name))
    changes += launch.bytecode_changes(environment.bytecode_folder, generation.stack.python)
    return changes + package_scripts.changes_by_scripts(prefix, activation.applied(changes, _bare_variables()))


def _bare_variables() -> dict[str, str]:
    """Return what a script needs to run, without the settings of whoever happens to install."""
    needed = ("HOME", "SYSTEMROOT", "COMSPEC", "PATHEXT", "TEMP")
    return {name: os.environ[name] for name in needed if name in os.environ} | {"PATH": os.defpath}


def _in_loading_order(folder: Path) -> list[str]:
    """Return the libraries that a framework may ask for, each after those that it needs.

    In any other order the loader would search for those, and might take them from a system CUDA.
    """
    needs = {}
    for path in sorted(folder.glob("*")):
        if is_opened_by_name(path.name):
            with contextlib.suppress(OSError, objects.DamagedBinary), path.open("rb") as stream:
                layout = objects.read_layout(objects.BinaryReader(stream))
                if layout.soname == path.name:  # the others are further links to the same file
                    needs[path.name] = layout.needed
    try:
        return [name for name in graphlib.TopologicalSorter(needs).static_order() if name in needs]
    except graphlib.CycleError:
        return list(needs)
