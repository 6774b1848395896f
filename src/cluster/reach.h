/* SPDX-License-Identifier: BSD-2-Clause */
/* Tries each host through the remote shell first, since one that fails would end the whole MPI job. */
#pragma once

#include "cluster/management.h"
#include "util/hostlist.h"

/* Given to this program, with the host's name, to have it answer. */
#define REACH_OPTION "--answer-as"

struct reached_host {
	const char *name;
	bool is_here;
	struct management_port port;
	char fault[200]; /* why it is left out, or "" */
};

/* Runs @program on each host, many at once. Returns an array with an entry for each, which the caller frees.
 */
struct reached_host *reach_hosts(const struct hostlist *hosts, const char *ssh_command, const char *program,
				 uint64_t timeout_ns);

/* The other side. Returns an exit status. */
int reach_answer(const char *name);

/* Each fault, as a key, with the names of the hosts that have it. */
json_t *reach_left_out(const struct reached_host *hosts, size_t count);

/* Puts those into @result, as its "left_out" and as what was not judged. @left_out may be NULL. */
void reach_name_left_out(json_t *left_out, json_t *result);
