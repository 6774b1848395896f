/* SPDX-License-Identifier: BSD-2-Clause */
/* What a trace's figures show to be wrong, and what is missing from them. */
#include "cli/trace/advice.h"

#include "result/result.h"
#include "util/quantity.h"
#include "util/text.h"

#include <errno.h>
#include <string.h>

enum { MANY_REGISTRATIONS = 10, MANY_REFUSALS = 100, STATUS_FLUSHED = 5 };

/* In the order of enum ibv_wc_status. A flush only follows another error or a teardown, so has no remedy. */
static const struct {
	const char *name, *remedy;
} statuses[] = {
	{ "success" },
	{ "loc_len_err", "a message was longer than the receive that it met, or than the port allows" },
	{ "loc_qp_op_err",
	  "a request does not suit its queue pair: check its opcode, flags and scatter list" },
	{ "loc_eec_op_err" },
	{ "loc_prot_err", "a buffer lies outside its memory region, or has the wrong lkey or access" },
	{ "wr_flush_err" },
	{ "mw_bind_err" },
	{ "bad_resp_err" },
	{ "loc_access_err" },
	{ "rem_inv_req_err",
	  "check the far queue pair's access flags, its receives' length and its limit on reads" },
	{ "rem_access_err", "check the rkey, the address and length, and the far region's access flags" },
	{ "rem_op_err", "the far end failed on its own buffer: trace it too" },
	{ "retry_exc_err",
	  "the far end did not answer: check that it is alive, and both ends' GID, MTU and state" },
	{ "rnr_retry_exc_err",
	  "the far end had no receive posted: post more, and sooner, or raise rnr_retry" },
	{ "loc_rdd_viol_err" },
	{ "rem_inv_rd_req_err" },
	{ "rem_abort_err" },
	{ "inv_eecn_err" },
	{ "inv_eec_state_err" },
	{ "fatal_err" },
	{ "resp_timeout_err" },
	{ "general_err" },
	{ "tm_err" },
	{ "tm_rndv_incomplete" },
};

const char *status_name(unsigned status)
{
	return status < ARRAY_SIZE(statuses) ? statuses[status].name : "unknown";
}

const char *status_remedy(unsigned status)
{
	return status < ARRAY_SIZE(statuses) ? statuses[status].remedy : NULL;
}

static bool names_a_qp_with(const json_t *result, const char *status)
{
	for_each_row(row, result)
		if (text_is(json_object_get(row, "failure"), "status", status))
			return true;
	return false;
}

static void advise_on_mistakes(const struct recording *recording, const struct trace_counts *sum,
			       json_t *result)
{
	if (sum->repeated_registrations >= MANY_REGISTRATIONS)
		result_warn_of(result, "repeated_registration",
			       "register a buffer once and keep it, or use a registration cache",
			       "the same memory was registered again %s times, which took %s",
			       show_count((double)sum->repeated_registrations).text,
			       show_ns((double)sum->repeated_ticks * recording->tick_ns).text);
	if (sum->refused_registrations)
		result_warn_of(result, "registration_refused",
			       "the usual cause is the locked-memory limit: see 'ulimit -l'",
			       "registering memory failed with ENOMEM %s time(s)",
			       show_count((double)sum->refused_registrations).text);
	if (sum->full_queues >= MANY_REFUSALS)
		result_warn_of(result, "queue_full", "make the queue deeper, or signal and poll more often",
			       "%s posts were refused because their queue was full",
			       show_count((double)sum->full_queues).text);
	for (unsigned status = 1; status < STATUSES; status++)
		if (sum->statuses[status] && status != STATUS_FLUSHED &&
		    !names_a_qp_with(result, status_name(status)))
			result_warn_of(result, "completion_error", status_remedy(status),
				       "%s completion(s) had the status %s",
				       show_count((double)sum->statuses[status]).text, status_name(status));
	for (unsigned cause = 0; cause < ERRORS; cause++)
		if (sum->fabric_errors[cause] && cause != ECANCELED &&
		    !names_a_qp_with(result, errno_name(cause).text))
			result_warn_of(result, "completion_error", NULL, "%s completion(s) had the status %s",
				       show_count((double)sum->fabric_errors[cause]).text,
				       errno_name(cause).text);
}

/* A call that never returned is in no row, and may be why the program was killed. */
static void name_unfinished_call(const struct recording *recording, const struct trace_counts *counts,
				 json_t *result)
{
	char name[STATS_SHM_NAME_BYTES];

	if (counts && counts->busy_slot && counts->busy_slot < STATS_SHM_SLOTS &&
	    counts->busy_since_ticks < recording->ended_ticks)
		result_warn_of(result, "unfinished_call", NULL, "%s, a thread was in %s, called %s earlier",
			       recording->running ? "at this report" : "when the command ended",
			       TEXT_COPY(name, recording->shm->slots[counts->busy_slot].name),
			       show_ns((double)(recording->ended_ticks - counts->busy_since_ticks) *
				       recording->tick_ns)
				       .text);
}

static void say_what_is_hidden(const struct recording *recording, json_t *result)
{
	static const char mlx5_remedy[] =
		"set UCX_TLS=rc_verbs,ud_verbs,sm,self for UCX, NCCL_GIN_ENABLE=0 for NCCL, or "
		"NVSHMEM_IB_ENABLE_IBGDA=0 for NVSHMEM; otherwise only the ports' counters show its traffic";
	static const struct {
		const char *how, *remedy;
	} ways[BYPASSES] = {
		[BYPASS_MLX5_CQ] = { "took a CQ with mlx5dv_init_obj", mlx5_remedy },
		[BYPASS_MLX5_QP] = { "took a QP's queues with mlx5dv_init_obj", mlx5_remedy },
		[BYPASS_DEVX] = { "made a QP through DEVX", mlx5_remedy },
		[BYPASS_EFA_QUEUES] = { "took a QP's queues with efadv_query_qp_wqs",
					"set FI_EFA_USE_DATA_PATH_DIRECT=0; libfabric's own calls are traced "
					"either way" },
	};

	for (int way = 0; way < BYPASSES; way++)
		if (recording->tables->bypassed[way])
			result_warn_of(result, "hidden_data_path", ways[way].remedy,
				       "the command %s, and what it does there is not seen", ways[way].how);
}

static void say_what_is_missing(const struct recording *recording, json_t *result)
{
	const struct stats_shm *shm = recording->shm;
	const json_t *first = json_array_get(json_object_get(result, "results"), 0);
	bool called = strcmp(text_at(first, "kind"), "call") == 0;
	pid_t running = MAX(recording->outlives, 0);

	for_each_thread(stats, shm) {
		running = running ?: thread_stats_process(stats);
		called |= counts_in(stats) != NULL;
		if (recording->signal || recording->running)
			name_unfinished_call(recording, counts_in(stats), result);
	}
	if ((running || recording->outlives) && !recording->running)
		result_warn_of(result, "still_running",
			       "give --wait-all, or have the command wait for what it starts",
			       "%s outlives the command, and what it does from now on is not counted",
			       running ? FORMAT("process %d", running) : "a process");
	if (shm->overflowed)
		result_warn_of(result, "incomplete", "check 'ulimit -v', or trace fewer processes at once",
			       "some figures are missing: there was no room for a process, a thread, a QP or "
			       "a site");
	else if (!recording->head->programs)
		result_warn_of(result, "not_traced",
			       "only a dynamically linked program with no set-user-ID or capabilities can be",
			       "the command could not be traced, because it did not load the tracer");
	else if (!called)
		result_warn_of(
			result, "no_calls",
			"a child that is static, is set-user-ID, runs on another host or loses LD_PRELOAD is "
			"not seen",
			"the command made no RDMA call");
}

void trace_advise(const struct recording *recording, const struct trace_counts *sum, json_t *result)
{
	advise_on_mistakes(recording, sum, result);
	say_what_is_hidden(recording, result);
	say_what_is_missing(recording, result);
}
