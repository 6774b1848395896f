/* SPDX-License-Identifier: BSD-2-Clause */
/* Starts the ranks for the user: with srun in a Slurm allocation, and otherwise with mpirun over ssh. */
#pragma once

#include "cli/cluster.h"

/* Returns the command's exit status. */
int launcher_run(struct cluster_request *request, char **argv);
