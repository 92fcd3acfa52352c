import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
# MPI stays on this machine.
os.environ |= {"UCX_TLS": "self,sm", "FI_TCP_IFACE": "lo"}


@pytest.fixture
def instances():
    if not (folder := os.environ.get("HPC_COEVO_INSTANCES")):
        pytest.skip("HPC_COEVO_INSTANCES does not name a folder with the public files")
    return lambda name: next(Path(folder).rglob(name))
