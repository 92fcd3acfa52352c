#!/bin/bash
# One search in each array element:  sbatch slurm/search-array.sbatch exp.toml runs/a
# The array counts the experiment's runs from 0. Submit it again to resume what ran out of time.
#SBATCH --array=0-29
#SBATCH --ntasks=1
#SBATCH --time=01:00:00
#SBATCH --signal=USR1@120

srun hpc-coevo run "$1" --out "$2" --index "$SLURM_ARRAY_TASK_ID"
