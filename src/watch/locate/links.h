/* SPDX-License-Identifier: BSD-2-Clause */
/* What the agents saw in a span of time, as Prometheus has it. */
#pragma once

#include "watch/locate/query.h"

struct probed_link {
	uint32_t from, to; /* ends */
	double sent, lost;
	double slow_rtt_ns; /* the median, if that is over --max-rtt; or 0 */
	bool unreachable, untimed;
};

struct probed_links {
	json_t *ends;  /* the result's */
	json_t *index; /* from the names of an end or a link to its place */
	struct probed_link *links;
	size_t count;
};

/* Adds an end to @result for each port. A failure is left in the server's error. */
void probed_links_read(struct probed_links *probed, struct prometheus *server, json_t *result);
void probed_links_close(struct probed_links *probed);

/* The end with that host and device, or NO_INDEX. */
uint32_t probed_end(const struct probed_links *probed, const char *host, const char *device);
