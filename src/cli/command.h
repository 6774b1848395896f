/* SPDX-License-Identifier: BSD-2-Clause */
/* What a command is, and how its arguments are read. */
#pragma once

#include "config/grid.h"

enum exit_status {
	EXIT_DONE,
	EXIT_FAILED,
	EXIT_USAGE,
	EXIT_VERDICT,
	EXIT_NOT_JUDGED,
	EXIT_INTERRUPTED = 130
};

struct command {
	const char *name;
	const char *operands; /* as --help shows them */
	const char *summary;
	/* @argv is the whole command line: argv[1] is the command's name. Returns the exit status. */
	int (*run)(const struct command *command, char **argv);
	const struct view *view; /* how its rows are shown, where commands share a run() */
};

extern const struct command survey_command, lat_command, bw_command, serve_command, clock_command;
extern const struct command topology_command, locate_command;
extern const struct command connect_command, register_command, trace_command, doctor_command;
extern const struct command adapters_command, cluster_command, report_command, compare_command, watch_command;

/* A table of options and the struct that it fills. Tables that follow with no title go under the last. */
struct option_group {
	const char *title;
	const struct option_row *table;
	void *base;
	unsigned only;	   /* if set, only the rows with this flag are offered, such as OPTION_CONNECT */
	struct grid *grid; /* if set, @base is settings, and the options that it takes may be lists */
};

static inline bool group_offers(const struct option_group *group, const struct option_row *option)
{
	return !group->only || option->flags & group->only;
}

/*
 * Gives each option of @groups, which ends with an empty one, its default and then what @argv says.
 * Collects at most @most_operands other words, and all that follows "--". With --help it prints the
 * command's page and exits.
 */
int command_parse(const struct command *command, char **argv, const struct option_group *groups,
		  struct texts *operands, unsigned most_operands, struct error *err);

/* The same for more operands than a struct texts holds. Returns how many there are, or -1. */
int command_parse_many(const struct command *command, char **argv, const struct option_group *groups,
		       const char **operands, unsigned most_operands, struct error *err);

/* Prints @err, if it holds anything, and returns the exit status that it calls for. */
int command_finish(const struct error *err);
