/* SPDX-License-Identifier: BSD-2-Clause */
/* Watches a running command from outside, by its counts, so that its data path pays nothing for it. */
#include "cli/trace/hangs.h"

#include "host/sysfs.h"

enum { MOST_TOLD = 5 };

struct look {
	double now;
	uint64_t progress;
	unsigned open_qps, new_stalls;
	pid_t pid; /* of an open QP */
};

static struct label who(const struct recording *recording, int rank)
{
	return rank < 0 ? label_from(recording->host) : label_of("rank %d on %s", rank, recording->host);
}

static void tell_of_stall(const struct hang_watch *watch, const struct recording *recording,
			  const struct qp_stats *qp, double seconds)
{
	fprintf(watch->out, "rdmameter trace: %s: %s has had %u request(s) outstanding for %s%s\n",
		who(recording, qp->rank).text, qp_name(qp).text, qp_outstanding(qp),
		show_ns(seconds * 1e9).text,
		watch->pause.kind >= PAUSE_IDLE ? ", and the command is not polling" : "");
}

static void look_at_qp(struct hang_watch *watch, const struct recording *recording, uint32_t index,
		       struct look *look)
{
	const struct qp_stats *qp = recording_qp(recording, index);
	struct watched_qp *seen = &watch->qps[index];

	if (!qp)
		return;
	uint64_t completed = qp->send.completed;
	bool open = qp->state == QP_OPEN;

	look->progress += qp->send.posted + completed + qp->recv.completed;
	look->open_qps += open;
	if (open)
		look->pid = (pid_t)qp->pid;
	if (seen->qp_num != qp->qp_num) /* it has taken the place of a closed one */
		*seen = (struct watched_qp){ .qp_num = qp->qp_num };
	/* A program that reads a CQ itself has completions that we do not see. */
	bool owes = open && qp_outstanding(qp) && !recording->tables->bypassed[BYPASS_MLX5_CQ];

	if (!owes || completed != seen->completed) {
		seen->completed = completed;
		seen->now = (struct qp_stall){ 0 };
		seen->told = false;
	}
	if (!owes)
		return;
	seen->now.at = seen->now.at ?: look->now;
	seen->now.seconds = look->now - seen->now.at;
	if (seen->now.seconds < watch->limit_seconds)
		return;
	if (seen->now.seconds >= seen->longest.seconds)
		seen->longest = seen->now;
	if (!seen->told && look->new_stalls++ < MOST_TOLD && watch->out)
		tell_of_stall(watch, recording, qp, seen->now.seconds);
	seen->told = true;
}

static void look_at_qps(struct hang_watch *watch, const struct recording *recording, struct look *look)
{
	uint32_t count = recording_qp_count(recording);

	if (count > watch->qp_count) {
		watch->qps = memory_or_exit(reallocarray(watch->qps, count, sizeof *watch->qps));
		memset(watch->qps + watch->qp_count, 0, (count - watch->qp_count) * sizeof *watch->qps);
		watch->qp_count = count;
	}
	for (uint32_t i = 0; i < count; i++)
		look_at_qp(watch, recording, i, look);
	if (look->new_stalls > MOST_TOLD && watch->out)
		fprintf(watch->out, "rdmameter trace: %s: and so have %u more QPs\n",
			who(recording, recording->place.rank).text, look->new_stalls - MOST_TOLD);
}

static bool waits_for_completion(const struct recording *recording, const struct trace_counts *counts)
{
	static const char *const waits[] = { "ibv_get_cq_event", "fi_cq_sread", "fi_cq_sreadfrom",
					     "fi_cntr_wait", NULL };
	uint64_t slot = counts->busy_slot;

	return slot && slot < STATS_SHM_SLOTS && text_find(waits, recording->shm->slots[slot].name) >= 0;
}

/* Whether it has made a data-path call since the last look, or is in one that sleeps. */
static bool is_polling(struct hang_watch *watch, const struct recording *recording)
{
	uint64_t before = watch->calls;
	bool asleep = false;

	watch->calls = 0;
	for_each_thread(stats, recording->shm) {
		const struct trace_counts *counts = counts_in(stats);

		for (int call = 0; counts && call < DATA_CALLS; call++)
			watch->calls += calls_made(&counts->calls[call]);
		for (int call = 0; counts && call < FABRIC_CALLS; call++)
			watch->calls += calls_made(&counts->fabric_calls[call]);
		asleep |= counts && waits_for_completion(recording, counts);
	}
	return asleep || watch->calls != before;
}

/* By a signal or a debugger. */
static bool is_stopped(pid_t pid)
{
	char line[256];
	const char *name_end =
		file_line(FORMAT("/proc/%d/stat", pid), line, sizeof line) ? strrchr(line, ')') : NULL;

	return name_end && (strncmp(name_end, ") T", 3) == 0 || strncmp(name_end, ") t", 3) == 0);
}

static enum pause_kind pause_now(struct hang_watch *watch, const struct recording *recording,
				 const struct look *look)
{
	bool polling = is_polling(watch, recording), moved = look->progress != watch->progress;

	watch->progress = look->progress;
	if (moved || !look->open_qps)
		return PAUSE_NONE;
	if (is_stopped(look->pid))
		return PAUSE_STOPPED;
	return polling ? PAUSE_WAITING : PAUSE_IDLE;
}

/* Returns whether the pause has just passed the limit. */
static bool extend_pause(struct hang_watch *watch, enum pause_kind kind, double now)
{
	if (kind != watch->pause.kind) {
		watch->pause = (struct pause){ kind, watch->looked_at };
		watch->pause_listed = false;
	}
	watch->pause.seconds = now - watch->pause.at;
	if (kind == PAUSE_NONE || watch->pause.seconds < watch->limit_seconds)
		return false;
	bool is_new = !watch->pause_listed;

	watch->pause_count += is_new;
	watch->pause_listed = true;
	watch->pauses[(watch->pause_count - 1) % MOST_PAUSES] = watch->pause;
	return is_new;
}

bool hangs_look(struct hang_watch *watch, const struct recording *recording, bool resumed)
{
	struct look look = { recording_seconds(recording, recording->ended_ticks) };
	bool slept = resumed && look.now - watch->looked_at >= watch->limit_seconds;

	look_at_qps(watch, recording, &look);
	enum pause_kind kind = pause_now(watch, recording, &look);
	bool new_pause = extend_pause(watch, slept ? PAUSE_STOPPED : kind, look.now);

	if (new_pause && kind == PAUSE_STOPPED && watch->out)
		fprintf(watch->out, "rdmameter trace: %s: process %d has been stopped for %s\n",
			who(recording, recording->place.rank).text, look.pid,
			show_ns(watch->pause.seconds * 1e9).text);
	if (watch->out)
		fflush(watch->out);
	watch->looked_at = look.now;
	return new_pause || look.new_stalls;
}

struct qp_stall hangs_stall(const struct hang_watch *watch, uint32_t index)
{
	return index < watch->qp_count ? watch->qps[index].longest : (struct qp_stall){ 0 };
}

json_t *hangs_pauses_to_json(const struct hang_watch *watch)
{
	static const char *const names[] = { NULL, "waiting", "idle", "stopped" };
	json_t *list = json_array();

	for (uint64_t i = watch->pause_count - MIN(watch->pause_count, MOST_PAUSES); i < watch->pause_count;
	     i++) {
		const struct pause *pause = &watch->pauses[i % MOST_PAUSES];

		json_array_append_new(list, json_pack("{ss so so}", "kind", names[pause->kind], "at_seconds",
						      figure(pause->at), "seconds", figure(pause->seconds)));
	}
	return list;
}
