/* SPDX-License-Identifier: BSD-2-Clause */
/* What the command line of `cluster` asks for. rdmameter checks it, and then executes the MPI program. */
#pragma once

#include "cli/fabric_files.h"
#include "cli/output.h"
#include "config/plan.h"

enum pattern { PATTERN_PAIRS, PATTERN_QUICK, PATTERN_INCAST, PATTERN_ALL_TO_ALL, PATTERN_COVER };

enum { CLUSTER_MAX_FAN = 256 };

extern const char *const pattern_names[];

struct cluster_request {
	enum pattern pattern;
	struct list tests;
	uint64_t rounds, fan, threshold, latency_threshold, line_share, paths, retest_ns;
	const char *hosts, *ssh_command, *mpi_interface;
	struct fabric_files files;
	struct settings settings;
	struct output output;
	/* Each flow makes a matrix on each rail; those of bandwidth come first. */
	unsigned flow_count;
	struct flow flows[MAX_FLOWS];
};

/* Whether a host has several links at once. */
static inline bool pattern_contends(enum pattern pattern)
{
	return pattern == PATTERN_INCAST || pattern == PATTERN_ALL_TO_ALL;
}

/* Is set for the ranks that rdmameter has started itself. */
#define LAUNCHED_VARIABLE "RDMAMETER_LAUNCHED"

/* This process's rank, as its launcher gives it; or NULL if the ranks are still to be started. */
const char *cluster_rank(void);

int cluster_parse(const struct command *command, char **argv, struct cluster_request *request,
		  struct error *err);

/* The settings for the flows of @test, at both ends. */
struct settings cluster_settings(const struct cluster_request *request, enum test test);
