"""Resolve the pip part with uv, for the target's Python and system rather than for this one's."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from envbuilder.frameworks.torch.releases import macos_needed_by
from envbuilder.locking.lockfile import DEFAULT_GLIBC, Lock
from envbuilder.locking.packages import LockedPackage
from envbuilder.locking.pylock import PipSolution, Pylock, preferring, solution_in
from envbuilder.locking.source_builds import SourceBuilds
from envbuilder.locking.tied import refuse_namesakes, with_indexes
from envbuilder.model.errors import LoginRefusedError, PackageError, PackageGoneError, UnresolvableError
from envbuilder.model.indexes import NamedIndexes
from envbuilder.model.kinds import Platform
from envbuilder.model.specifiers import with_last_patch
from envbuilder.model.versions import Numbers, glibc_floor, numbers, show
from envbuilder.registry import failures
from envbuilder.registry.logins import refusing_index
from envbuilder.registry.named_indexes import blaming_indexes
from envbuilder.registry.places import local_path
from envbuilder.registry.settings import Settings
from envbuilder.registry.tied_pages import tie_packages
from envbuilder.registry.uv import date_options

# Left alone, uv takes the newest release of these even where it has no wheel, and the install needs a compiler.
_COMPILED = "numpy,scipy,pandas,h5py,grpcio,protobuf,ml-dtypes,optree,markupsafe,cffi,cryptography,pillow"
_NAME = r"[a-z0-9][a-z0-9-]*"
_NAMED_REQUIREMENT = rf"(?P<name>{_NAME})(==| @ )"
_ANNOTATED_LINE = r"(?m)^(-e )?(?P<requirement>\S.*?) +# via (?P<parents>.*\S)"
MANYLINUX2014 = (2, 17)  # the glibc of the oldest wheels that are still widely built


class PipTarget(NamedTuple):
    """The Python and the system that wheels are chosen for."""

    platform: Platform
    python: Numbers
    glibc: Numbers
    macos: Numbers = ()  # empty for uv's own choice

    def variables(self) -> dict[str, str]:
        """Return the variables that go with `options`."""
        return {"MACOSX_DEPLOYMENT_TARGET": show(self.macos)} if self.macos and self.platform == "osx-arm64" else {}

    def options(self) -> list[str]:
        """Return the options that make uv resolve for this target."""
        return [
            f"--python-version={show(with_last_patch(self.python))}",
            f"--python-platform={self._uv_platform()}",
        ]

    def _uv_platform(self) -> str:
        """Return uv's name for the system. It knows manylinux for glibc 2.17, 2.28, and 2.31 to 2.40."""
        if self.platform == "win-64":
            return "x86_64-pc-windows-msvc"
        if self.platform == "osx-arm64":
            return "aarch64-apple-darwin"
        processor = "aarch64" if self.platform == "linux-aarch64" else "x86_64"
        if self.glibc <= (2, 17):
            return f"{processor}-manylinux_2_17"
        if self.glibc <= (2, 28):
            return f"{processor}-manylinux_2_28"
        _, minor, *_ = self.glibc
        return f"{processor}-manylinux_2_{min(max(minor, 31), 40)}"


class PipRequest(NamedTuple):
    """What uv is asked to solve. Of two requirements that compete, the earlier gets its newest release."""

    requirements: list[str]
    target: PipTarget
    root: Path  # from which local paths count
    bounds: Mapping[str, str] = {}  # they limit versions, and install nothing
    preferred: Mapping[str, str] = {}  # versions that are taken where they fit
    wheels_only: Collection[str] = ()
    finals_only: Collection[str] = ()  # packages for which no pre-release will do
    provided: Mapping[str, str] = {}  # the versions that conda installs, which pip must accept and leave alone
    stand_ins: Mapping[str, str] = {}  # likewise, but uv is to ignore all that these need
    as_of: str = ""
    undated: Collection[str] = ()  # packages whose releases count whatever their day
    ties: Mapping[str, str] = {}  # the stack's packages that come from a named index; the settings have the manifest's


def solve_pip(request: PipRequest, settings: Settings, builds: SourceBuilds) -> PipSolution:
    """Return the pip packages that meet the request, each with one file, its hash and what it needs."""
    if not request.requirements:
        return PipSolution(packages=[], local=[], direct=[])
    settings = with_indexes(settings, settings.named.with_ties(request.ties))
    pylock = resolve(request, settings, builds)
    with blaming_indexes(settings.named.ties):
        solution = solution_in(pylock, request.root, settings)
    refuse_namesakes([each for each in solution.packages if each.name not in solution.direct], settings)
    needs = _needs_in(_annotated(solution, request, settings, builds), solution, request.root)
    packages = [
        package._replace(depends=tuple(f"{name} *" for name in needs.get(package.name, ())))
        for package in solution.packages
    ]
    return solution._replace(packages=packages, needs=needs)


def resolve(request: PipRequest, settings: Settings, builds: SourceBuilds) -> Pylock:
    """Return uv's own answer to the request."""
    return _resolve(request, settings, builds, _wheels_option(request))


def _annotated(solution: PipSolution, request: PipRequest, settings: Settings, builds: SourceBuilds) -> str:
    """Return a solution as requirements with "# via" comments. Its pylock.toml has no edges, so uv is asked again."""
    import tempfile

    pins = {each.name: f"=={each.version}" for each in solution.packages if each.name not in solution.direct}
    pinned = request._replace(bounds={**request.bounds, **pins})
    options = (_wheels_option(request), "--annotation-style=line")
    with tempfile.TemporaryDirectory() as scratch:
        with contextlib.suppress(PackageError):  # its cache has all that it needs, unless the index forbids caching
            return _compile(pinned, replace(settings, offline=True), builds, Path(scratch), *options)
        return _compile(pinned, replace(settings, refresh=False), builds, Path(scratch), *options)


def _needs_in(annotated: str, solution: PipSolution, root: Path) -> dict[str, list[str]]:
    """Return what each package needs, from lines such as `six==1.16  # via pandas, tensorflow`."""
    local_names = {(root / package.path).resolve(): package.name for package in solution.local}
    needs: dict[str, set[str]] = {}
    for line in re.finditer(_ANNOTATED_LINE, annotated):
        if named := re.match(_NAMED_REQUIREMENT, line["requirement"]):
            name = named["name"]
        else:  # a local package stands there by its path alone
            path = re.sub(r"\[.*\]$", "", line["requirement"])
            name = local_names.get((local_path(path) if path.startswith("file:") else root / path).resolve(), "")
        for parent in line["parents"].split(", "):
            if name and parent != name and re.fullmatch(_NAME, parent):  # the others are files, such as -c FILE
                needs.setdefault(parent, set()).add(name)
    return {parent: sorted(names) for parent, names in needs.items()}


def find_in_index(packages: Sequence[LockedPackage], lock: Lock, settings: Settings) -> dict[LockedPackage, str]:
    """Return the addresses at which the user's index has these very files."""
    floors = [numbers(glibc_floor(package.filename) or "") for package in packages]
    glibc, macos = max([DEFAULT_GLIBC, *floors]), macos_needed_by(lock.stack.torch)
    target = PipTarget(lock.platform, lock.stack.python or (3,), glibc, macos)
    request = PipRequest([f"{package.name}=={package.version}" for package in packages], target, Path.cwd())
    hint = "check your index; or choose builds that it has with `envbuilder lock --upgrade`"
    untied = replace(settings, named=NamedIndexes())
    try:
        urls_by_filename = _resolve(request, untied, SourceBuilds(settings.default_channels), "--no-deps").addresses()
    except UnresolvableError as error:
        raise PackageGoneError(f"a locked package cannot be found in the index:\n{error}", hint=hint) from None

    for package in packages:
        if package.filename not in urls_by_filename:
            raise PackageGoneError(f"{package.filename} is gone from the index", hint=hint)
    return {package: urls_by_filename[package.filename] for package in packages}


def _wheels_option(request: PipRequest) -> str:
    return f"--only-binary={','.join([_COMPILED, *sorted(request.wheels_only)])}"


def _resolve(request: PipRequest, settings: Settings, builds: SourceBuilds, *options: str) -> Pylock:
    import tempfile

    with tempfile.TemporaryDirectory() as scratch:
        pylock = Path(scratch, "pylock.toml")
        if request.preferred:
            pylock.write_text(preferring(request.preferred), encoding="utf-8")
        left_out = [f"--no-emit-package={name}" for name in (*request.provided, *request.stand_ins)]
        _compile(request, settings, builds, Path(scratch), f"--output-file={pylock}", *left_out, *options)
        return Pylock.read(pylock)


def _compile(request: PipRequest, settings: Settings, builds: SourceBuilds, scratch: Path, *options: str) -> str:
    """Run `uv pip compile`, and return what it prints."""
    arguments = ["pip", "compile", "-", "--no-header", "--no-sources", *request.target.options(), *options]
    # PyTorch's index dates a file by its last copying, and the stack has its versions from the catalogue anyway.
    named = settings.named.with_ties(request.ties)
    undated = [*request.undated, *request.ties]
    unasked = request.ties.keys() - failures.names_in(" ".join(request.requirements))  # tied in case another needs them
    tied = tie_packages(replace(settings, named=named), request.as_of, undated, optional=unasked)
    arguments += date_options(request.as_of, [name for name in request.undated if name not in named.ties])
    arguments += tied.options
    arguments += [f"--prerelease-package={name}=disallow" for name in request.finals_only]
    arguments += _bounding_options(request, scratch)

    try:
        with blaming_indexes(named.ties):
            return builds.run_uv(
                arguments,
                tied.settings,
                request.target.python,
                request.root,
                request.requirements,
                request.target.variables(),
            )
    except UnresolvableError as error:
        # With pip's way of searching, uv takes an index that refuses the login for one that has no packages.
        if refusal := refusing_index(settings):
            raise LoginRefusedError(f"{refusal}, so uv could not use it:\n{error}", hint=failures.LOGIN_HINT) from None
        raise


def _bounding_options(request: PipRequest, scratch: Path) -> list[str]:
    """Write the file of all that limits versions without installing them, and return the options for it."""
    lines = [f"{name}{specifier}" for name, specifier in request.bounds.items()]
    lines += [f"{name}=={version}" for name, version in request.provided.items()]
    lines += [
        f"{name} @ {_empty_wheel(name, version, scratch).as_uri()}" for name, version in request.stand_ins.items()
    ]
    if not lines:
        return []
    constraints = scratch / "constraints.txt"
    constraints.write_text("\n".join(lines), encoding="utf-8")
    return [f"--constraints={constraints.as_uri()}"]  # as an address, since uv splits a path at spaces


def _empty_wheel(name: str, version: str, folder: Path) -> Path:
    """Write a wheel that has this name and version, and needs nothing."""
    import zipfile

    stem = f"{name.replace('-', '_')}-{version}"
    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{stem}.dist-info/RECORD", "".join(f"{name},,\n" for name in wheel.namelist()))
    return path
