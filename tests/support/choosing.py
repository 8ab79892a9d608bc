"""Lock for one GPU with the local registry, and read what was chosen."""

from envbuilder.locking.lockfile import Lock
from tests.support.user import LOCK

T4 = ("--gpu", "T4", "--driver", "535.104.05", "--os", "linux")


def lock_with(user, *packages, options=(), machine=T4, status=0):
    """Run `lock` with these packages. The result of one that succeeds has the locked `versions`."""
    result = user("lock", *machine, *(f"--with={package}" for package in packages), *options, "--json", status=status)
    if status == 0:
        result.versions = locked_versions(user)
    return result


def locked_versions(user):
    lock = Lock(user.read(LOCK), user.project / LOCK, "linux-64")
    return {package.name: package.version for package in lock.packages}


def stack_of(result):
    return result.pins["tensorflow"], result.pins["python"]
