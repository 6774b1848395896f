/* SPDX-License-Identifier: BSD-2-Clause */
/* What one end of a link is to do, on its way from rank 0 to a rank, and from there to a link process. */
#pragma once

#include "cluster/layout.h"
#include "cluster/rank_message.h"

enum link_job_flag {
	JOB_DIALS = 1 << 0,
	JOB_SLEEPS = 1 << 1, /* on events, because it must share CPUs */
	JOB_YIELDS = 1 << 2, /* the same, where there are no events */
	JOB_RETEST = 1 << 3,
	JOB_HEAVY = 1 << 4,
	JOB_WANTS_ENDS = 1 << 5, /* in its report */
	JOB_WANTS_ROW = 1 << 6,
};

struct link_job {
	int id; /* the link's place in its turn */
	int peer_rank;
	int flow, rail, flow_label;
	int cpu_share, cpu_shares; /* which part of the host's CPUs is its rail's, and of how many */
	int flags;
	int best_mbps; /* the most that a link has given in this flow; 0 if unknown */
	char device[112], interface[16];
	char peer_device[112], peer_name[88], peer_address[INET6_ADDRSTRLEN];
};

void link_job_append(const struct link_job *job, struct bytes *records);

/* Returns false if none is left. */
bool link_job_take(struct link_job *job, struct records *records);

/* The sockets that a link process is given with a job. */
enum { LINK_CONTROL, LINK_REPORT, LINK_FDS };
