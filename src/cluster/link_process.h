/* SPDX-License-Identifier: BSD-2-Clause */
/* One end of one link, in a process of its own. */
#pragma once

#include "cli/cluster.h"
#include "cluster/layout.h"

/* What to do. Plain data, since it goes from a rank to its spawner as it is. */
struct link_job {
	uint32_t flow;
	bool dials;
	bool sleeps;		     /* on events, because it must share CPUs */
	bool wants_ends, wants_rows; /* in its report */
	struct cluster_rail rail;
	char peer_device[112], peer_name[88], peer_address[INET6_ADDRSTRLEN];
};

/*
 * Speaks our protocol on @control_fd, and then writes one message to @report_fd. That of the end that
 * dials has the link's "cell", "seconds", "starved" and "details", as in struct link_reading.
 */
_Noreturn void link_process_run(const struct cluster_request *request, const struct link_job *job,
				int control_fd, int report_fd);
