"""Every failure that envbuilder expects: what went wrong, where, and what to do next.

Each kind of failure is a class with a stable `code`. Code tells failures apart by class, never by their words.
A class's docstring is what `envbuilder explain CODE` prints.
"""

from collections.abc import Iterable, Sequence

from envbuilder.model.documents import Json
from envbuilder.model.findings import Finding, findings_to_json
from envbuilder.model.redact import redact


class EnvbuilderError(Exception):
    """The root of envbuilder's errors. Credentials are removed here, so that no caller has to remember."""

    code = "failed"
    exit_code = 1

    def __init__(self, problem: str, *, where: str = "", hint: str = "", findings: Sequence[Finding] = ()) -> None:
        super().__init__(redact(f"{where}: {problem}" if where else problem))
        self.hint = redact(hint)
        self.findings = tuple(findings)

    def add_remark(self, remark: str) -> None:
        """Add to the message what only a caller knows."""
        self.args = (f"{self} ({redact(remark)})",)

    def to_json(self) -> Json:
        """Return the document of a command that could not finish. It has the fields that scripts test first."""
        return {
            "error": str(self),
            "code": self.code,
            "hint": self.hint,
            "pins": None,
            "gpu_verified": False,
            "findings": findings_to_json(self.findings),
        }


# What the user typed or saved


class InputError(EnvbuilderError):
    """An argument or a file cannot be understood."""

    code = "bad-input"
    exit_code = 2


class UsageError(InputError):
    """The command line has an unknown command or option, or options that do not go together."""

    code = "usage"


class EncodingError(InputError):
    """A file is not text, or a file or path is in an encoding that cannot be used without loss."""

    code = "bad-encoding"


class TooLargeError(InputError):
    """A file is larger, or nested deeper, than envbuilder reads."""

    code = "input-too-large"


class MergeConflictError(InputError):
    """A file still holds the markers of a merge conflict."""

    code = "merge-conflict"


class NewerFormatError(InputError):
    """A file has a format that this envbuilder does not know; a later one probably wrote it."""

    code = "format-unsupported"

    def __init__(self, what: str, found: object, known: int, *, where: str) -> None:
        problem = f"{what} format {found}; this envbuilder reads format {known}"
        super().__init__(problem, where=where, hint="upgrade envbuilder")


class CredentialError(InputError):
    """An address holds a password or token, in a file that others will read."""

    code = "credential-in-address"


class UnknownTargetError(InputError):
    """No target has that name."""

    code = "no-such-target"


class UnknownEnvironmentError(InputError):
    """No environment has that name."""

    code = "environment-unknown"


class UnknownDependencyGroupError(InputError):
    """The environment has no dependency group of that name."""

    code = "dependency-group-unknown"


class UnknownPackageError(InputError):
    """The lock has no package of that name, or the manifest does not ask for it."""

    code = "package-unknown"


class AmbiguousEnvironmentError(InputError):
    """The command could mean more than one environment, or another project's."""

    code = "environment-ambiguous"


class AmbiguousImportError(InputError):
    """The folder to import has several dependency files, and none is evidently the project's own."""

    code = "import-ambiguous"


class MissingLockError(InputError):
    """The environment has not been locked yet."""

    code = "lock-missing"


class DamagedLockError(InputError):
    """A lock is valid YAML, and not a whole conda-lock file."""

    code = "lock-damaged"


class PathTakenError(InputError):
    """The path given for a result already holds something else."""

    code = "path-taken"


# The machine


class DriverError(EnvbuilderError):
    """The NVIDIA driver is broken; the findings say how."""

    code = "driver-broken"


class NoStackError(EnvbuilderError):
    """No stack meets the constraints and runs on the targets; the findings say why."""

    code = "no-stack"


class WrongHostError(EnvbuilderError):
    """The environment is for another system or processor, so it cannot be built here."""

    code = "host-unsuited"


class UnreachableError(EnvbuilderError):
    """Another machine, or the cluster's scheduler, gave no answer that can be used."""

    code = "machine-unreachable"


# Locks and environments


class StaleLockError(EnvbuilderError):
    """The locks no longer match the manifest."""

    code = "lock-stale"


class UnsuitedLockError(EnvbuilderError):
    """The lock, or what was installed from it, cannot run on this machine."""

    code = "lock-unsuited"


class EditedLockError(EnvbuilderError):
    """A generated file's content was changed by hand, and replacing it would lose that change."""

    code = "lock-edited"


class NotInstalledError(EnvbuilderError):
    """The environment has no build that can be used."""

    code = "not-installed"


class MovedEnvironmentError(NotInstalledError):
    """The environment was copied or moved. A build holds its own path, so it must be installed again."""

    code = "environment-moved"


class FailedVerificationError(EnvbuilderError):
    """The build that was to be used failed verification."""

    code = "verification-failed"


class UnsupportedError(EnvbuilderError):
    """The request is understood, and this command or solver cannot do it."""

    code = "unsupported"


class DamagedArchiveError(EnvbuilderError):
    """A bundle or a source archive cannot be unpacked, or does not hold what the lock says."""

    code = "archive-damaged"


class CommandNotFoundError(EnvbuilderError):
    """The program to run is neither in the environment nor on PATH."""

    code = "command-not-found"
    exit_code = 127


class NotExecutableError(EnvbuilderError):
    """The program to run exists, and the system cannot start it."""

    code = "command-not-executable"
    exit_code = 126


class InterruptionError(EnvbuilderError):
    """The command was stopped by Ctrl-C or a signal."""

    code = "interrupted"
    exit_code = 130


# Packages and registries


class PackageError(EnvbuilderError):
    """A package could not be looked up, fetched, built or installed."""

    code = "package-failed"


class UnresolvableError(PackageError):
    """No set of packages meets all requirements: some conflict, or one does not exist or cannot be built."""

    code = "packages-unresolvable"


class FileClashError(PackageError):
    """Two packages own the same files, and the environment cannot work with either's; the findings name them."""

    code = "files-clash"


class LoginRefusedError(PackageError):
    """A registry or proxy wants a login, or refused the one that it was given."""

    code = "login-refused"


class NetworkError(PackageError):
    """A registry could not be reached, stalled, or kept sending the wrong bytes."""

    code = "network-failed"


class UntrustedCertificateError(NetworkError):
    """A registry's certificate comes from no authority that this machine trusts."""

    code = "certificate-untrusted"


class PackageGoneError(PackageError):
    """A locked file or local package is no longer where the lock says."""

    code = "package-gone"


class NotInIndexError(EnvbuilderError):
    """A package is tied to an index that has no package of that name, or lacks a file of it that it lists."""

    code = "not-in-index"


class NotCachedError(PackageError):
    """The command is offline, and the cache lacks something that it needs."""

    code = "not-in-cache"


class MissingSettingError(PackageError):
    """A registry's address is needed, and no setting or variable gives it."""

    code = "setting-missing"


# Files


class FileError(EnvbuilderError):
    """The system refused to read or write a file."""

    code = "file-failed"


class DiskFullError(FileError):
    """The disk or quota is full, or too small for what is to be installed."""

    code = "disk-full"

    def __init__(self, problem: str, *, where: str = "") -> None:
        hint = "free some with `envbuilder clean`, or set ENVBUILDER_HOME to a larger disk; finished downloads are kept"
        super().__init__(problem, where=where, hint=hint)


class AccessDeniedError(FileError):
    """A file is another user's, is read-only, or is held open by a program."""

    code = "access-denied"


class InTheWayError(FileError):
    """Something that envbuilder did not make lies where it must write, and is never replaced."""

    code = "file-in-the-way"


class FileChangedError(FileError):
    """A file was saved by someone else while the command ran, so the command's own change was not written."""

    code = "file-changed"


def error_types(root: type[EnvbuilderError] = EnvbuilderError) -> list[type[EnvbuilderError]]:
    """Return every class below `root` that has a code of its own."""
    found = []
    for kind in root.__subclasses__():
        if "code" in vars(kind):
            found.append(kind)
        found += error_types(kind)
    return found


def did_you_mean(word: str, known: Iterable[str], otherwise: str = "") -> str:
    """Return a hint that offers the known words closest to `word`, or `otherwise` if none is close."""
    import difflib

    close = difflib.get_close_matches(word, list(known), n=3)
    if not close:
        return otherwise
    return f"did you mean {' or '.join(map(repr, close))}?"
