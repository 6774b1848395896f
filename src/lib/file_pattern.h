/* SPDX-License-Identifier: BSD-2-Clause */
/* File names that differ for each host, process or rank. */
#pragma once

#include <stddef.h>

/* The rank that an MPI launcher has given this process, or NULL if none started it. */
const char *launcher_rank(void);

/* This process's place in a job, by what MPI, PMIx, Slurm or torchrun has set. */
struct job_place {
	int rank;		/* -1 outside a job */
	int ranks, local_ranks; /* in the job and on this host; 0 if not known */
	const char *id;		/* the same for all of its ranks, or NULL */
};

struct job_place job_place(void);

/* Copies @pattern to @path, cut to fit, with %h, %p, %r and %% expanded. */
void pattern_expand(char *path, size_t room, const char *pattern);
