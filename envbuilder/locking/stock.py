"""`--solver conda-lock`: run stock conda-lock on our environment.yml, and read its packages back."""

from __future__ import annotations

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from envbuilder.locking.conda_solve import virtual_packages
from envbuilder.locking.lockfile import Lock, LockedPackage
from envbuilder.locking.pip_solve import PipTarget
from envbuilder.model.errors import PackageError, UnsupportedError
from envbuilder.model.versions import Numbers
from envbuilder.project.lock_paths import ENVIRONMENT_NAME, LOCK_NAME
from envbuilder.registry.settings import Settings
from envbuilder.system import processes
from envbuilder.system.templates import yaml_text


def solve_with_conda_lock(
    environment: str, channels: Sequence[str], target: PipTarget, cuda: Numbers, settings: Settings
) -> list[LockedPackage]:
    # Without one, conda-lock would download a conda from the web, outside the user's registries.
    tool = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if not tool or settings.offline:
        problem = "--solver conda-lock needs the network, and micromamba, mamba or conda on PATH"
        raise UnsupportedError(problem, hint="install one, or use the default solver, which needs none")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if settings.index:
            environment += f"pip-repositories:\n  - {yaml_text(settings.index)}\n"
        (folder / ENVIRONMENT_NAME).write_text(environment, encoding="utf-8")
        virtual = {name: version for name, version, _ in virtual_packages(target, cuda)} | {"__archspec": "1 x86_64"}
        (folder / "virtual-packages.yml").write_text(json.dumps({"subdirs": {target.platform: {"packages": virtual}}}))
        (folder / "names.json").write_text("{}")  # the default mapping is fetched from GitHub
        if settings.index:
            (folder / "pyproject.toml").write_text(
                "[project]\nname='x'\nversion='0'\n[tool.conda-lock]\nallow-pypi-requests=false\n"
            )
        command = [sys.executable, "-m", "conda_lock", "lock", f"--conda={tool}", f"--platform={target.platform}"]
        command += [f"--file={name}" for name in (ENVIRONMENT_NAME, "pyproject.toml") if (folder / name).exists()]
        command += [f"--channel={settings.channel_url(channel)}" for channel in channels]
        command += [f"--pypi_to_conda_lookup_file={(folder / 'names.json').as_uri()}"]
        env = settings.conda.environment()
        env |= dict.fromkeys(("CONDA_SSL_VERIFY", "MAMBA_SSL_VERIFY"), settings.conda.ca_bundle or "")
        env["REQUESTS_CA_BUNDLE"] = settings.pypi.ca_bundle or os.environ.get("REQUESTS_CA_BUNDLE", "")
        status, _, errors = processes.run(command, cwd=folder, env={k: v for k, v in env.items() if v})
        if status != 0:
            hint = "the default solver can lock stacks that conda-lock cannot, such as those with manylinux_2_27 wheels"
            raise PackageError("conda-lock failed: " + " ".join(errors.strip().splitlines()[-3:]), hint=hint)
        return Lock((folder / LOCK_NAME).read_text(encoding="utf-8"), Path(LOCK_NAME), target.platform).packages
