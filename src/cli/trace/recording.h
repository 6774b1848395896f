/* SPDX-License-Identifier: BSD-2-Clause */
/* What a traced command has recorded, while it runs or once it has ended. */
#pragma once

#include "lib/file_pattern.h"
#include "lib/trace_counts.h"
#include "report/label.h"

struct recording {
	const struct stats_shm *shm;
	const struct trace_head *head;
	const struct trace_tables *tables;
	struct job_place place;
	char host[72];
	double tick_ns;
	uint64_t began_ticks, ended_ticks; /* while it is running, the latter is now */
	uint64_t began_unix_us;
	bool running;
	int status;	/* to exit with */
	int signal;	/* that ended it, or 0 */
	pid_t outlives; /* a descendant that is still there; -1 if its id is not known, and 0 if there is none
			 */
};

/* The counts in a thread's stats, or NULL. */
static inline const struct trace_counts *counts_in(const struct thread_stats *stats)
{
	return stats->extra ? shm_at(stats, stats->extra) : NULL;
}

static inline double recording_seconds(const struct recording *recording, uint64_t ticks)
{
	return (double)(int64_t)(ticks - recording->began_ticks) * recording->tick_ns / 1e9;
}

/* Brings @recording up to the present. */
void recording_advance(struct recording *recording);

/* How many QPs there may be, and one of them or NULL. */
uint32_t recording_qp_count(const struct recording *recording);
const struct qp_stats *recording_qp(const struct recording *recording, uint32_t index);

/* "mlx5_0:1", and "mlx5_0:1 QP 72 to 192.0.2.2 QP 91" */
struct label qp_port_name(const struct qp_stats *qp);
struct label qp_name(const struct qp_stats *qp);

/* The requests on its send queue whose completions the program has not had, if that is known. */
uint32_t qp_outstanding(const struct qp_stats *qp);

/* "ENOMEM" */
struct shown errno_name(unsigned cause);

extern const char *const data_call_names[DATA_CALLS], *const fabric_call_names[FABRIC_CALLS];
extern const char *const completion_names[DONE_KINDS], *const message_names[MESSAGE_KINDS];
