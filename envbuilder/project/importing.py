"""Bring the packages of an environment.yml or a requirements.txt into the manifest."""

from __future__ import annotations

import re
from pathlib import Path

from envbuilder.frameworks.tensorflow.names import DASHBOARD, is_brought_along, is_tensorflow
from envbuilder.model.kinds import Manager
from envbuilder.model.requirements import UserRequirement
from envbuilder.model.specifiers import pinned_series
from envbuilder.model.versions import numbers, show
from envbuilder.project.edit import ManifestEditor
from envbuilder.project.foreign import read_foreign
from envbuilder.project.manifest import check_channel
from envbuilder.project.stack_packages import is_stack_package
from envbuilder.system.textio import read_text

_REPLACED_CHANNELS = ("defaults", "nodefaults", "anaconda", "main", "nvidia", "conda-forge")


def import_requirements(editor: ManifestEditor, name: str, path: Path, root: Path) -> list[str]:
    foreign, notes = read_foreign(path, read_text(path), root), []
    by_manager: dict[Manager, list[UserRequirement]] = {"conda": foreign.conda, "pip": foreign.constrained_pip()}
    for manager, requirements in by_manager.items():
        kept: list[UserRequirement] = []
        for extra in requirements:
            version = show(numbers(pinned_series(extra.specifier) or "")[:2])
            if extra.name == "python" and "." in version and numbers(version) >= (3, 6):
                editor.set(name, python=version)
                notes.append(f"kept Python {version}; delete `python` from the manifest to allow a newer stack")
            elif extra.name == DASHBOARD:
                kept.append(extra._replace(text=DASHBOARD, specifier=""))
            elif is_stack_package(extra.name) or is_brought_along(extra.name) or extra.name.startswith("nvidia-cu"):
                how = f" (--tf {version} keeps that release)" if version and is_tensorflow(extra.name) else ""
                notes.append(f"replaced {extra.text}: envbuilder chooses it for the GPU{how}")
            elif extra.name != "pip" and not extra.name.startswith("_"):
                # An exported build string belongs to one channel and one system.
                loose = re.sub(r"^(?:[\w-]+::)?([\w.-]+=[^=]+)=[^=]+$", r"\1", extra.text)
                kept.append(extra._replace(text=loose) if manager == "conda" else extra)
        editor.add_packages(name, manager, kept)
    own = [check_channel(c, str(path)) for c in foreign.channels if c.partition("/")[0] not in _REPLACED_CHANNELS]
    editor.set(name, channels=["conda-forge", *own] if own else None)
    notes += [
        f"conda-forge replaces the channel {c}"
        for c in foreign.channels
        if c not in (*own, "conda-forge", "nodefaults")
    ]
    named = {requirement.name for requirement in foreign.pip}
    if unused := [constraint.text for constraint in foreign.constraints if constraint.name not in named]:
        listed = ", ".join(unused)
        notes.append(
            f"left out the constraints on packages that are not asked for; `envbuilder add` takes them: {listed}"
        )
    editor.set_variables(name, foreign.variables)
    return notes + [f"left out the option {word}; indexes belong in pip.conf or uv.toml" for word in foreign.skipped]
