/* SPDX-License-Identifier: BSD-2-Clause */
/* The command lines of srun and of each MPI's mpirun. They are NULL-terminated, and last until the process
 * ends. */
#pragma once

#include "cluster/reach.h"

/* What mpirun needs to start the ranks. */
struct mpirun_job {
	const struct reached_host *hosts;
	size_t host_count;	  /* with those that are left out */
	const char *interface;	  /* this host's, on the management network */
	bool interface_was_named; /* and so is every host's */
	const char *host_file, *ssh_script;
	size_t ranks;
};

/* Each runs @program with the arguments of @argv. srun uses every host of the allocation if @hosts is empty.
 */
char **srun_command(const struct hostlist *hosts, const char *program, char **argv);
char **mpirun_command(const struct mpirun_job *job, const char *program, char **argv);

/* For a child. Ctrl-C does not reach the launcher, which would kill rank 0 before it has saved the result. */
_Noreturn void launch_command_exec(char **command);
