"""A real Slurm on this machine's loopback, with two nodes of one CPU each and a key of its own."""

import getpass
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from stepweave.cluster.embedded import ON_LOOPBACK, private_home
from stepweave.services import Service, free_ports
from tests.cluster.rig import wait_until

SCRIPT = Path(__file__).parents[2] / "stepweave.sbatch"
NODES = "127.0.0.1", "second"  # the script takes the first one's name for Ray's address
CONFIGURATION = """
ClusterName=stepweave
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
ReturnToService=2
MinJobAge=3600
NodeName=127.0.0.1 NodeAddr=127.0.0.1 Port={ports[1]} CPUs=1 RealMemory=32768
NodeName=second NodeAddr=127.0.0.1 Port={ports[2]} CPUs=1 RealMemory=32768
PartitionName=all Nodes=ALL Default=YES
"""
# Both nodes are this machine, so each needs a folder of its own.
RAY = f"""#!/bin/sh
exec python {Path(__file__).with_name("loopback_node.py")} "$@" --node-ip-address=127.0.0.1 \\
    --object-store-memory={2**29} --temp-dir={{folder}}/ray-$SLURM_NODEID$SLURM_STEP_ID
"""


class Slurm:
    def __init__(self, folder):
        (programs := folder / "bin").mkdir()
        (programs / "ray").write_text(RAY.format(folder=folder))
        (programs / "ray").chmod(0o755)
        self.folder = folder
        self.environment = ON_LOOPBACK | private_home(folder / "home")
        self.environment["SLURM_CONF"] = str(folder / "slurm.conf")
        self.environment["PATH"] = f"{programs}:{Path(sys.executable).parent}:{os.environ['PATH']}"

    def ask(self, *command, **options):
        environment = os.environ | self.environment
        return subprocess.check_output(list(map(str, command)), env=environment, text=True, **options).strip()

    def submit(self, folder, nodes, *arguments):
        sizes = [f"--nodes={nodes}", "--cpus-per-task=1", "--gpus-per-node=0"]
        return self.ask("sbatch", "--parsable", *sizes, SCRIPT, *arguments, cwd=folder)

    def state(self, job):
        return self.ask("squeue", "--noheader", "--states=all", f"--job={job}", "--format=%T")

    def wait_for_end(self, job):
        wait_until(lambda: self.state(job) not in ("PENDING", "RUNNING", "COMPLETING"), 900)
        return self.state(job)

    def requeue(self, job):
        """Slurm would wait two minutes. A job must not come back in the second in which it ended."""
        self.ask("scontrol", "requeue", job)
        self.ask("scontrol", "update", f"JobId={job}", "StartTime=now+5", "TimeLimit=60")
        wait_until(lambda: self.state(job) == "RUNNING", 120)


@contextmanager
def running_slurm():
    if not all(map(shutil.which, ("munged", "slurmctld", "slurmd", "sbatch"))):
        pytest.skip("needs Slurm: Debian's slurmctld, slurmd, slurm-client and munge")
    host = socket.gethostname()
    if not socket.gethostbyname(host).startswith("127."):
        pytest.skip("Slurm listens at the address of this machine's name, which is not on loopback")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sl", dir="/tmp")))
        slurm = Slurm(folder)
        text = CONFIGURATION.format(host=host, ports=free_ports(3), user=getpass.getuser(), folder=folder)
        (folder / "slurm.conf").write_text(text)
        (key := folder / "key").write_bytes(secrets.token_bytes(64))
        key.chmod(0o600)

        def start(name, *command, is_ready=lambda: True):
            service = Service(name, command, folder / f"{name}.log", is_ready, slurm.environment)
            stack.callback(service.stop)
            service.start()
            service.wait_until_ready()

        files = [f"--{name}-file={folder}/{name}" for name in ("key", "pid", "seed")]
        munge = folder / "munge"
        start(
            "munged", "munged", "--foreground", "--force", f"--socket={munge}", *files, is_ready=munge.exists
        )
        log = folder / "slurmctld.log"
        start("slurmctld", "slurmctld", "-D", is_ready=lambda: "Running as primary" in log.read_text())
        for node in NODES:
            start(node, "slurmd", "-D", "-N", node)
        wait_until(lambda: slurm.ask("sinfo", "--noheader", "--format=%D %T") == "2 idle", 60)
        try:
            yield slurm
        finally:
            slurm.ask("scancel", "--partition=all")
            wait_until(lambda: not slurm.ask("squeue", "--noheader"))
