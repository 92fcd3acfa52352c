import os
import shlex
import shutil
import socket
import subprocess
import tempfile

import pytest

from support import ROOT, need

SCRIPT = ROOT / "slurm/local-slurm"


def free_ports(count):
    for first in range(16817, 17817, 10):
        probes = [socket.socket() for _ in range(count)]
        try:
            for offset, probe in enumerate(probes):
                probe.bind(("127.0.0.1", first + offset))
        except OSError:
            continue
        finally:
            for probe in probes:
                probe.close()
        return first
    raise OSError("no free ports")


@pytest.fixture(scope="module")
def cluster():
    """A real two-node Slurm with no accounting, whose arrays hold at most four elements."""
    need("slurmctld", "slurmd", "munged", "sbatch", "ss")
    folder = tempfile.mkdtemp(prefix="slurm", dir="/tmp")
    options = {"LOCAL_SLURM_EXTRA": "MaxArraySize=4", "LOCAL_SLURM_PORT": str(free_ports(3))}
    options["LOCAL_SLURM_CPUS"] = "16"
    exports = subprocess.check_output([SCRIPT, "up", folder], env=os.environ | options, text=True)
    with pytest.MonkeyPatch.context() as patch:
        for word in shlex.split(exports):
            if "=" in word:
                patch.setenv(*word.split("=", 1))
        yield
    subprocess.run([SCRIPT, "down", folder], check=True)
    shutil.rmtree(folder)
