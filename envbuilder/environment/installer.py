"""Install exactly a lock into an empty prefix."""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from envbuilder.environment import activation, audit, inventory, local_code
from envbuilder.environment.downloads import Downloads, artifact_of, unpacked_mark
from envbuilder.environment.generation import Generation, Record
from envbuilder.environment.layout import lock_copy_of, python_of
from envbuilder.locking.lockfile import Lock
from envbuilder.locking.packages import LockedPackage
from envbuilder.model.errors import DamagedArchiveError, PackageError, PackageGoneError, UnsupportedError
from envbuilder.registry.conda import ask_rattler
from envbuilder.registry.settings import Settings
from envbuilder.registry.uv import run_uv
from envbuilder.system import files
from envbuilder.system.processes import Background, gather
from envbuilder.system.progress import Progress

_LARGE = 100_000_000


def missing_from_cache(lock: Lock) -> list[LockedPackage]:
    return [package for package in lock.packages if not package.is_git and not artifact_of(package).is_cached()]


def install(
    lock: Lock, missing: Sequence[LockedPackage], prefix: Path, root: Path, settings: Settings, progress: Progress
) -> Generation:
    """Wheels need only Python, so they go in while conda's large CUDA packages are still unpacking."""
    conda, pip = ([package for package in lock.packages if package.manager == kind] for kind in ("conda", "pip"))
    slow = [package for package in conda if package.size > _LARGE and not unpacked_mark(package).exists()]
    # uv must see every Python package that conda has, or it might write over one that is still to come.
    slow = [package for package in slow if not any(spec.startswith("python") for spec in package.depends)]
    first = [package for package in conda if package not in slow]
    began = time.time()
    downloads = Downloads(missing, lock, settings, progress)

    def rest_of_conda() -> None:
        downloads.wait(slow)
        if slow:
            _link_conda(conda, slow, lock, prefix, settings, progress)

    def wheels() -> None:
        downloads.wait(pip)
        _install_pip(pip, lock, prefix, root, settings, progress)

    try:
        downloads.wait(first)
        _link_conda(first, first, lock, prefix, settings, progress)
        calls = [Background(rest_of_conda), Background(wheels)]
        activation.load_templates()
        gather(calls)
    except BaseException as error:
        downloads.cancel(error)
        raise
    _name_origins(conda, prefix)
    activation.prepare(prefix, lock.variables)
    lock_copy_of(prefix).write_text(lock.text, encoding="utf-8")
    inventory.take_inventory(prefix)
    fingerprints = local_code.fingerprints_as_built(lock.facts.local, root, prefix, began)
    generation = Generation(prefix, Record(lock.digest, lock.stack, lock.platform, lock.variables, fingerprints))
    generation.save()
    return generation


def _link_conda(
    packages: Sequence[LockedPackage],
    new: Sequence[LockedPackage],
    lock: Lock,
    prefix: Path,
    settings: Settings,
    progress: Progress,
) -> None:
    for package in audit.damaged_conda(new):
        progress.note(f"the cached copy of {package.name} is damaged; unpacking it again")
        for folder in audit.conda_cache_folders(package):
            files.remove_tree(folder)
        unpacked_mark(package).unlink(missing_ok=True)
    records = []
    for package in packages:
        channel, subdir = package.url.rsplit("/", 2)[:2]
        number = package.build.rpartition("_")[2]
        fields = {"build": package.build, "build_number": int(number) if number.isdecimal() else 0, "subdir": subdir}
        fields |= {"filename": package.filename, "file": artifact_of(package).path.as_uri()}
        fields["channel"] = lock.facts.channel_names.get(channel, "unknown") if "$" in channel else channel
        records.append(package._asdict() | fields)
    ask_rattler("install", settings, packages=records, prefix=str(prefix), platform=lock.platform)
    for package in new:
        if not unpacked_mark(package).exists():
            unpacked_mark(package).touch()


def _name_origins(packages: Sequence[LockedPackage], prefix: Path) -> None:
    """rattler recorded the cached file as each package's address; `conda list --explicit` should show the real one."""
    for package in (package for package in packages if "$" not in package.url):
        record = prefix / "conda-meta" / f"{package.name}-{package.version}-{package.build}.json"
        if record.exists():
            cached, real = (json.dumps(url).encode() for url in (artifact_of(package).path.as_uri(), package.url))
            record.write_bytes(record.read_bytes().replace(cached, real, 1))
    (prefix / "conda-meta" / "history").touch()  # by which conda knows an environment


def _install_pip(
    packages: Sequence[LockedPackage], lock: Lock, prefix: Path, root: Path, settings: Settings, progress: Progress
) -> None:
    def uv_install(lines: Sequence[str], *options: str, variables: Mapping[str, str] | None = None) -> None:
        if lines:
            command = ["pip", "install", f"--python={python_of(prefix)}", "--no-deps", "--requirements=-", *options]
            with tempfile.TemporaryDirectory() as neutral:
                run_uv(command, settings, feed="\n".join(lines), cwd=Path(neutral), variables=variables)

    def hashed(chosen: Sequence[LockedPackage]) -> list[str]:
        kinds = {32: "md5", 64: "sha256"}
        files = [(package.name, artifact_of(package)) for package in chosen]
        return [f"{name} @ {file.path.as_uri()} --hash={kinds[len(file.digest)]}:{file.digest}" for name, file in files]

    wheels = [package for package in packages if package.filename.endswith(".whl") and not package.is_git]
    try:
        uv_install(hashed(wheels), "--require-hashes")
        damaged = audit.damaged_wheels(wheels, prefix)
    except PackageError:
        damaged = [package for package in wheels if unpacked_mark(package).exists()]
        if not damaged:
            raise
    if damaged:
        progress.note(
            f"the cached copy of {', '.join(package.name for package in damaged[:5])} is damaged; unpacking it again"
        )
        for package in damaged:
            # uv knows a local wheel by its time, so this makes it unpack anew, and other installs are not disturbed.
            artifact_of(package).path.touch()
            unpacked_mark(package).unlink(missing_ok=True)
        uv_install(hashed(wheels), "--require-hashes", *(f"--reinstall-package={package.name}" for package in damaged))
        # Straight from an archive with the right hash, so a difference now is a fault of the wheel's own RECORD.
        audit.damaged_wheels(damaged, prefix)
    archives = [package for package in packages if package not in wheels and not package.is_git]
    sources = hashed([package for package in archives if not package.subdirectory])
    sources += [f"{package.name} @ {package.url}" for package in packages if package.is_git]
    for local in lock.facts.local:
        if not (root / local.path).exists():
            raise PackageGoneError(f"the local package {local.path!r} does not exist in {root}")
        sources.append("-e " * local.editable + (root / local.path).resolve().as_uri())
    with tempfile.TemporaryDirectory() as scratch, _fresh_build_folders(lock, root, Path(scratch)) as variables:
        sources += [
            f"{p.name} @ {_inner_folder(p, Path(scratch, p.name)).as_uri()}" for p in archives if p.subdirectory
        ]
        # uv would reuse its last build of a folder unless the folder's pyproject.toml or setup.py changed.
        anew = [f"--reinstall-package={local.name}" for local in lock.facts.local]
        try:
            uv_install(sources, *anew, variables=variables)
        except PackageError:
            if not settings.offline:
                raise
            # With the setuptools that conda's pip brought.
            uv_install(sources, *anew, "--no-build-isolation", variables=variables)


@contextlib.contextmanager
def _fresh_build_folders(lock: Lock, root: Path, scratch: Path) -> Iterator[dict[str, str]]:
    """Variables that keep setuptools out of each local package's build/, where deleted modules would live on."""
    if not lock.facts.local or "DIST_EXTRA_CONFIG" in os.environ:
        yield {}
        return
    name = f".envbuilder-build-{os.urandom(4).hex()}"  # within each package's folder, since several build at once
    (scratch / "setuptools.cfg").write_text(f"[build]\nbuild_base = {name}\n")
    try:
        yield {"DIST_EXTRA_CONFIG": str(scratch / "setuptools.cfg")}
    finally:
        for local in lock.facts.local:
            files.remove_tree(root / local.path / name)


def _inner_folder(package: LockedPackage, folder: Path) -> Path:
    """The package's part of its archive, unpacked here because uv ignores a local archive's #subdirectory."""
    import tarfile
    import zipfile

    archive = artifact_of(package).path
    try:
        if archive.suffix == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                zipped.extractall(folder)
        elif hasattr(tarfile, "data_filter"):
            with tarfile.open(archive) as packed:
                packed.extractall(folder, filter="data")
        else:
            hint = "run envbuilder on Python 3.10.12, 3.11.4 or later"
            raise UnsupportedError(f"this Python cannot unpack {archive.name} safely", hint=hint)
    except (tarfile.TarError, zipfile.BadZipFile) as error:
        raise DamagedArchiveError(f"{archive.name} cannot be unpacked: {error}") from None
    tops = list(folder.iterdir())
    return (tops[0] if len(tops) == 1 else folder) / package.subdirectory
