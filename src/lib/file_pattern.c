/* SPDX-License-Identifier: BSD-2-Clause */
/* File names that differ for each host, process or rank. */
#include "lib/file_pattern.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

const char *launcher_rank(void)
{
	static const char *const launchers[] = { "OMPI_COMM_WORLD_RANK", "PMIX_RANK",	 "PMI_RANK",
						 "PALS_RANKID",		 "SLURM_PROCID", NULL };

	for (const char *const *name = launchers; *name; name++)
		if (getenv(*name))
			return getenv(*name);
	return NULL;
}

static int number_in(const char *variable, int otherwise)
{
	const char *text = variable ? getenv(variable) : NULL;
	char *end = NULL;
	long number = text ? strtol(text, &end, 10) : -1;

	return end != text && number >= 0 && number < INT_MAX ? (int)number : otherwise;
}

struct job_place job_place(void)
{
	/* The innermost comes first: srun may start mpirun's daemons, and either may start torchrun. */
	static const struct {
		const char *sign, *rank, *ranks, *local_ranks, *id;
	} launchers[] = {
		{ "TORCHELASTIC_RUN_ID", "RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "TORCHELASTIC_RUN_ID" },
		{ NULL, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE",
		  "PMIX_NAMESPACE" },
		{ NULL, "PMIX_RANK", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_TASKS_PER_NODE", "PMIX_NAMESPACE" },
		{ NULL, "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", "PMI_JOBID" },
		{ NULL, "PALS_RANKID", NULL, "PALS_LOCAL_SIZE", "PALS_APID" },
		{ NULL, "SLURM_PROCID", "SLURM_NTASKS", "SLURM_STEP_TASKS_PER_NODE", "SLURM_JOB_ID" },
		{ "WORLD_SIZE", "RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_PORT" },
	};

	for (size_t i = 0; i < sizeof launchers / sizeof *launchers; i++) {
		int rank = number_in(launchers[i].rank, -1);

		if (rank >= 0 && (!launchers[i].sign || getenv(launchers[i].sign)))
			return (struct job_place){ rank, number_in(launchers[i].ranks, 0),
						   number_in(launchers[i].local_ranks, 0),
						   getenv(launchers[i].id) };
	}
	return (struct job_place){ .rank = -1 };
}

void pattern_expand(char *path, size_t room, const char *pattern)
{
	char host[HOST_NAME_MAX + 1] = "";

	gethostname(host, sizeof host - 1);
	for (*path = '\0'; *pattern; pattern++) {
		int escape = *pattern == '%' && pattern[1] && strchr("hpr%", pattern[1]) ? *++pattern : 0;
		size_t used = strlen(path);

		if (escape == 'p')
			snprintf(path + used, room - used, "%d", getpid());
		else if (escape == 'h')
			snprintf(path + used, room - used, "%s", host);
		else if (escape == 'r')
			snprintf(path + used, room - used, "%d", MAX(job_place().rank, 0));
		else
			snprintf(path + used, room - used, "%c", *pattern);
	}
}
