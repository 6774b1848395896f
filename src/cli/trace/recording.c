/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds and names what a recording counts. */
#include "cli/trace/recording.h"

#include <stdio.h>

const char *const data_call_names[DATA_CALLS] = {
	[DATA_POST_SEND] = "ibv_post_send",
	[DATA_POST_RECV] = "ibv_post_recv",
	[DATA_POST_SRQ_RECV] = "ibv_post_srq_recv",
	[DATA_WR_COMPLETE] = "ibv_wr_complete",
	[DATA_REQ_NOTIFY] = "ibv_req_notify_cq",
	[DATA_END_POLL] = "ibv_end_poll",
	[DATA_POLL_CQ] = "ibv_poll_cq",
	[DATA_START_POLL] = "ibv_start_poll",
	[DATA_NEXT_POLL] = "ibv_next_poll",
};

const char *const completion_names[DONE_KINDS] = { "send",	"write", "read", "cmp-swap",
						   "fetch-add", "recv",	 "other" };

#define NAME_OF(name) #name,

const char *const fabric_call_names[FABRIC_CALLS] = { FABRIC_CALL_LIST(NAME_OF) };

const char *const message_names[MESSAGE_KINDS] = {
	"write",     "write-imm", "send",    "send-imm",     "read", "cmp-swap",
	"fetch-add", "local-inv", "bind-mw", "send-inv",     "tso",  "driver",
	"atomic",    "opcode-13", "flush",   "atomic-write", "recv",
};

void recording_advance(struct recording *recording)
{
	if (recording->running)
		recording->ended_ticks = rdmm_clock_read(&recording->shm->clock);
	recording->tick_ns = rdmm_clock_tick_ns(&recording->shm->clock);
}

uint32_t recording_qp_count(const struct recording *recording)
{
	return MIN(__atomic_load_n(&recording->tables->qps.taken, __ATOMIC_RELAXED), MOST_QPS);
}

const struct qp_stats *recording_qp(const struct recording *recording, uint32_t index)
{
	static shm_offset_t farthest;
	shm_offset_t chunk =
		__atomic_load_n(&recording->tables->qps.chunks[index / QPS_IN_CHUNK], __ATOMIC_ACQUIRE);

	/* A chunk may have been allocated since we last opened up the memory. */
	if (!chunk || (chunk > farthest && !stats_shm_unprotect(recording->shm)))
		return NULL;
	farthest = MAX(farthest, chunk);
	const struct qp_stats *qp =
		(const struct qp_stats *)shm_at(recording->shm, chunk) + index % QPS_IN_CHUNK;

	return __atomic_load_n(&qp->state, __ATOMIC_ACQUIRE) == QP_UNUSED ? NULL : qp;
}

struct label qp_port_name(const struct qp_stats *qp)
{
	return qp->port ? label_of("%s:%u", qp->device, qp->port) : label_from(qp->device);
}

struct label qp_name(const struct qp_stats *qp)
{
	struct label name = qp_port_name(qp);

	if (qp->layer == LAYER_LIBFABRIC)
		label_add(&name, " endpoint");
	else
		label_add(&name, " QP %u", qp->qp_num);
	if (*qp->peer)
		label_add(&name, " to %s", qp->peer);
	if (*qp->peer && qp->peer_qp_num)
		label_add(&name, " QP %u", qp->peer_qp_num);
	return name;
}

uint32_t qp_outstanding(const struct qp_stats *qp)
{
	return qp->state == QP_FOLDED || qp->unpaired ? 0 : queue_outstanding(&qp->send);
}

struct shown errno_name(unsigned cause)
{
	enum { FIRST_OF_LIBFABRIC = 256 };
	static const char *const of_libfabric[] = { "FI_EOTHER",   "FI_ETOOSMALL", "FI_EOPBADSTATE",
						    "FI_EAVAIL",   "FI_EBADFLAGS", "FI_ENOEQ",
						    "FI_EDOMAIN",  "FI_ENOCQ",	   "FI_ECRC",
						    "FI_ETRUNC",   "FI_ENOKEY",	   "FI_ENOAV",
						    "FI_EOVERRUN", "FI_ENORX",	   "FI_ENOMR" };
	const char *name = cause ? strerrorname_np((int)cause) : "unknown";
	struct shown shown;

	if (cause - FIRST_OF_LIBFABRIC < ARRAY_SIZE(of_libfabric))
		name = of_libfabric[cause - FIRST_OF_LIBFABRIC];
	if (name)
		TEXT_COPY(shown.text, name);
	else
		snprintf(shown.text, sizeof shown.text, "error %u", cause);
	return shown;
}
