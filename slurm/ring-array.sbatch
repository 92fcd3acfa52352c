#!/bin/bash
# One ring in each array element:  sbatch slurm/ring-array.sbatch exp.toml runs/a
# The array counts the experiment's runs from 0, and ntasks is at most ring.cells.
#SBATCH --array=0-29
#SBATCH --ntasks=5
#SBATCH --time=01:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

# pmi2 suits MPICH; Open MPI needs pmix.
srun --mpi=pmi2 --kill-on-bad-exit=1 hpc-coevo run "$1" --out "$2" --index "$SLURM_ARRAY_TASK_ID"
status=$?

# 75 means that the run has saved its state and stopped.
if ((status == 75)); then
    scontrol requeue "${SLURM_ARRAY_JOB_ID}_${SLURM_ARRAY_TASK_ID}"
fi
exit $status
