"""%r is the rank that the innermost launcher gave."""
import os
from pathlib import Path

import pytest
from harness import run


@pytest.mark.parametrize(
    "variables",
    [
        "RANK=5",
        "PALS_RANKID=5 PALS_LOCAL_RANKID=1",
        "FLUX_TASK_RANK=5 FLUX_TASK_LOCAL_ID=1",
        "MV2_COMM_WORLD_RANK=5",
        "MVP_COMM_WORLD_RANK=5",
        "RANK=5 LOCAL_RANK=1 SLURM_PROCID=2",
        "RANK=5 LOCAL_RANK=1 OMPI_COMM_WORLD_RANK=2 PMIX_RANK=2 PALS_RANKID=2",
        "OMPI_COMM_WORLD_RANK=5 RANK=2",
        "MV2_COMM_WORLD_RANK=5 SLURM_PROCID=0",
        "PALS_RANKID=5 SLURM_PROCID=0",
        "FLUX_TASK_RANK=5 SLURM_PROCID=2",
        "PMI_RANK=5 FLUX_TASK_RANK=2",
        "SLURM_PROCID=5 RANK=captain LOCAL_RANK=1",
    ],
)
def test_the_innermost_launcher_names_the_file(variables):
    environment = dict(pair.split("=") for pair in variables.split())
    run("mprun", "-q", "-o", "rank%r.bin", "true", env={"PATH": os.environ["PATH"], **environment})
    assert [path.name for path in Path().iterdir()] == ["rank5.bin"]
