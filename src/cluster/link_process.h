/* SPDX-License-Identifier: BSD-2-Clause */
/* A process that is one end of one link after another, on one rail, and keeps its device open. */
#pragma once

#include "cli/cluster.h"
#include "cluster/link_job.h"

/*
 * Takes jobs from @fd until that closes or a link fails. For each it speaks our protocol on the job's
 * LINK_CONTROL, and then writes one message to its LINK_REPORT. That says whether it "stays" for another job.
 * The end that dials adds the link's "cell", "seconds", "starved" and "details", as in struct link_reading.
 */
_Noreturn void link_process_run(const struct cluster_request *request, int fd);
