#!/bin/bash
# Tests every link among a job's nodes. The job fails on a finding, or if something could not be judged.
#
#   sbatch --nodes 64 cluster.sbatch [OPTION...]
#
# The options are those of `rdmameter cluster`. With --memory cuda, also ask for the GPUs: --gpus-per-node 8.
#SBATCH --job-name rdmameter
#SBATCH --exclusive
#SBATCH --mem 0
#SBATCH --time 30
#SBATCH --output rdmameter-%j.txt
# SIGTERM comes a minute before the time limit, so that the result is saved.
#SBATCH --signal TERM@60

exec rdmameter cluster --output "rdmameter-$SLURM_JOB_ID.json" "$@"
