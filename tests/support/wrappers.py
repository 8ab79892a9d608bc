"""Command prefixes that change what a process may see or do. Pass one to a user as `wrapper`."""

import os
import subprocess
import sys

import pytest

# Root without the powers that let it ignore permissions, which is what another user is.
_UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override,-dac_read_search,-fowner", "--inh-caps=-all"]
_MEASURING = "import resource, subprocess, sys; subprocess.run(sys.argv[1:]); print(resource.getrusage(-1).ru_maxrss)"

# Prints the command's peak memory in kB after its output.
PEAK_MEMORY = [sys.executable, "-c", _MEASURING]


def mounted(script, folder):
    """Run in a mount namespace of its own, after `script`, which knows `folder` as $0."""
    wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-ec", f'{script}; "$@"', str(folder)]
    folder.mkdir(exist_ok=True)
    if subprocess.run([*wrapper, "true"], capture_output=True, check=False).returncode:
        pytest.skip("this system allows no mount namespace")
    return wrapper


def read_only(folder):
    return mounted('mount --bind "$0" "$0"; mount -o remount,ro,bind "$0"', folder)


def as_second_user(store, mode):
    """Make all that is in the home another user's, as their umask would leave it, and the home itself everyone's."""
    if sys.platform != "linux" or os.getuid() != 0 or subprocess.run([*_UNPRIVILEGED, "true"], check=False).returncode:
        pytest.skip("only root can act as two users")
    subprocess.run(["chown", "-hR", "nobody:65534", store], check=True)
    subprocess.run(["chmod", "-R", mode, store], check=True)
    store.chmod(0o1777)
    return _UNPRIVILEGED
