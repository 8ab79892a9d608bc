"""Real Slurm and a real sshd on loopback, with a different simulated driver on each node. Needs root."""

import os
import shlex
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from tests.support.processes import wait_until
from tests.support.real import sh
from tests.support.simulator import AMPERE, H100, K80, V100

# Name, GPU type, driver. A node without a driver is never started.
NODES = [
    ("k1", "k80", K80),
    ("v1", "v100", V100),
    ("h1", "h100", H100),
    ("h2", "h100", H100),
    ("h3", "h100", H100),
    ("hung", "rtx", AMPERE | {"SIM_FAULT": "hang"}),
    ("dead", "a100", None),
]
KINDS_THAT_COUNT_MEMORY = ("k80", "h100")  # the others claim 1 MB, as Slurm does by default
CONFIGURATION = """ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={port}
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
SlurmdLogFile={folder}/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
TaskProlog={folder}/prolog
SelectType=select/cons_tres
GresTypes=gpu
SlurmdParameters=config_overrides
MpiDefault=none
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Cluster:
    def __init__(self, driver):
        self.folder, self.daemons = Path(tempfile.mkdtemp()), []
        self.variables = {"SLURM_CONF": str(self.folder / "slurm.conf")}
        self.driver = driver

    def daemon(self, *command):
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        self.daemons.append(subprocess.Popen(list(map(str, command)), env=os.environ | self.variables, **quiet))

    def __call__(self, *command, **options):
        return sh(*command, **{"env": os.environ | self.variables} | options)

    def start_slurm(self):
        folder = self.folder
        text = CONFIGURATION.format(folder=folder, port=free_port(), host=socket.gethostname().partition(".")[0])
        prolog = f'#!/bin/sh\necho "$SLURMD_NODENAME" >> {folder}/jobs\ncase $SLURMD_NODENAME in\n'
        for name, kind, machine in NODES:
            memory_mb = 32000 if kind in KINDS_THAT_COUNT_MEMORY else 1
            address = f"NodeHostname=localhost NodeAddr=127.0.0.1 Port={free_port()}"
            text += f"NodeName={name} {address} Gres=gpu:{kind}:1 RealMemory={memory_mb}\n"
            lines = (
                f"echo {shlex.quote(f'export {key}={value}')}; "
                for key, value in (self.driver | (machine or {})).items()
            )
            prolog += f"{name}) {''.join(lines)};;\n"
        (folder / "slurm.conf").write_text(
            text + "PartitionName=gpu Nodes=ALL Default=YES\nPartitionName=old Nodes=k1\n"
        )
        (folder / "gres.conf").write_text(
            "".join(f"NodeName={n} Name=gpu Type={kind} File=/dev/null\n" for n, kind, _ in NODES)
        )
        (folder / "prolog").write_text(prolog + "esac\n")
        (folder / "prolog").chmod(0o755)
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "munge.key").chmod(0o600)
        files = (f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "log", "seed"))
        self.daemon("munged", "-F", "-f", f"--socket={folder}/munge.socket", *files)
        wait_until((folder / "munge.socket").exists)
        self.daemon("slurmctld", "-D")
        for name in (name for name, _, machine in NODES if machine):
            self.daemon("slurmd", "-D", "-N", name)
        wait_until(lambda: self("sinfo", "-h", "-N", "-p", "gpu", "-o", "%T").split().count("idle") >= len(NODES) - 1)
        self("scontrol", "update", "NodeName=dead", "State=DOWN", "Reason=test")

    def start_sshd(self):
        folder, port = self.folder, free_port()
        for key in ("host", "user"):
            sh("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
        (folder / "banner").write_text("Authorised use only\n")
        settings = " ".join(f'"{key}={value}"' for key, value in (self.driver | V100).items())
        lines = [
            f"ListenAddress 127.0.0.1:{port}",
            f"HostKey {folder}/host",
            f"AuthorizedKeysFile {folder}/user.pub",
            "StrictModes no",
        ]
        (folder / "sshd.conf").write_text(
            "\n".join([*lines, f"Banner {folder}/banner", "PidFile none", f"SetEnv {settings}"])
        )
        Path("/run/sshd").mkdir(exist_ok=True)
        self.daemon("/usr/sbin/sshd", "-D", "-f", folder / "sshd.conf")
        self.ssh = f"ssh -F none -i {folder}/user -p {port} -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null 127.0.0.1"
        wait_until(
            lambda: subprocess.run([*shlex.split(self.ssh), "true"], capture_output=True, check=False).returncode == 0
        )

    def stop(self):
        for daemon in reversed(self.daemons):
            daemon.terminate()
            daemon.wait(30)
        shutil.rmtree(self.folder)

    def jobs_run(self):
        """The nodes that have run a job since the last call."""
        (self.folder / "jobs").touch()
        names = (self.folder / "jobs").read_text().split()
        (self.folder / "jobs").unlink()
        return sorted(names)
