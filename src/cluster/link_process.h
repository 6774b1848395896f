/* SPDX-License-Identifier: BSD-2-Clause */
/* One end of one link, in a process of its own. */
#pragma once

#include "cli/cluster.h"
#include "cluster/roster.h"

/* Plain data, since it goes from a rank to its spawner as it is. */
struct assignment {
	unsigned flow;
	bool dials;
	bool sleeps;		    /* on events, because it must share CPUs */
	bool wants_ends, wants_row; /* in its report */
	struct roster_rail rail;
	char peer_device[112], peer_name[88], peer_address[INET6_ADDRSTRLEN];
};

/*
 * Speaks our protocol on @line_fd, and then writes one message to @report_fd. That of the end that
 * dials has the link's "cell", "seconds", "starved" and "details", as in struct reading.
 */
_Noreturn void link_process_run(const struct cluster_request *request, const struct assignment *assignment,
				int line_fd, int report_fd);
