/* SPDX-License-Identifier: BSD-2-Clause */
/* Ranks the pairs of ports that two ends could use. */
#pragma once

#include "host/port_filter.h"

enum { MAX_PROBES = 16 };

/* A choice that is made again after each failed probe. Fill in the first part, and leave the rest zero. */
struct path_search {
	const struct inventory *near, *far;
	const struct settings *settings;
	bool connects;	    /* connections are to be timed, which is best done on a port with an address */
	bool needs_address; /* and by no method that works without one */

	unsigned failure_count;
	struct path_failure {
		const struct port *near, *far;
		bool near_at_fault, far_at_fault; /* that port will do with no other either */
		char reason[400];
	} failures[MAX_PROBES];
};

struct path_choice {
	const struct path_search *search;
	struct port_filter near, far;
	const char *near_provider, *far_provider; /* if it was named, or is the fallback */
	bool same_machine, fallback;
	struct error needs_verbs; /* held if an option rules libfabric out */
};

struct port_pair {
	const struct port *near, *far;
};

void choice_init(struct path_choice *choice, const struct path_search *search);

/* Of the pairs that pass both filters and have not failed. @best starts zeroed. */
int choice_best_pair(const struct path_choice *choice, struct port_pair *best, struct error *err);

/* The user named no device or interface. */
bool choice_is_automatic(const struct path_choice *choice);

bool choice_can_talk(const struct path_choice *choice, const struct port *a, const struct port *b);

/* Why @port is taken only when there is no other, or NULL. */
const char *choice_drawback(const struct path_choice *choice, const struct port *port);

int port_compare_names(const struct port *a, const struct port *b);

/* The length of the prefix that two addresses share. */
int common_bits(const struct in6_addr *a, const struct in6_addr *b);
