/* SPDX-License-Identifier: BSD-2-Clause */
/* Watches a running command from outside, by its counts, so that its data path pays nothing for it. */
#include "cli/trace/hangs.h"

#include "host/sysfs.h"

#include <errno.h>
#include <signal.h>

enum { MOST_TOLD = 5 };

struct look {
	double now;
	bool polling, moved, news;
	unsigned open_qps, new_stalls;
	pid_t stopped;
};

static struct label who(const struct recording *recording, int rank)
{
	return rank < 0 ? label_from(recording->host) : label_of("rank %d on %s", rank, recording->host);
}

static void tell_of_stall(const struct hang_watch *watch, const struct recording *recording,
			  const struct qp_stats *qp, const struct qp_stall *stall)
{
	fprintf(watch->out, "rdmameter trace: %s: %s has had %u request(s) outstanding for %s%s\n",
		who(recording, qp->rank).text, qp_name(qp).text, qp_outstanding(qp),
		show_ns(stall->seconds * 1e9).text,
		stall_was_polled(stall) ? "" : ", and the command is not polling");
}

/* A post is counted until it is refused, so one more may only be that which a full queue has retried. */
static bool has_moved(struct watched_qp *seen, const struct qp_stats *qp, uint64_t completed)
{
	uint64_t posted = requests_in(qp->send.posted), received = qp->recv.completed;

	if (completed == seen->completed && received == seen->received && posted <= seen->posted + 1)
		return false;
	seen->posted = posted;
	seen->completed = completed;
	seen->received = received;
	return true;
}

static bool awaits_completion(const struct recording *recording, const struct qp_stats *qp)
{
	/* A program that reads a CQ itself has completions that we do not see. */
	if (qp->state != QP_OPEN || !qp_outstanding(qp) || recording->tables->bypassed[BYPASS_MLX5_CQ])
		return false;
	/* A process that ends need not destroy its QPs. */
	return kill((pid_t)qp->pid, 0) == 0 || errno != ESRCH;
}

int stall_order(const struct qp_stall *a, const struct qp_stall *b)
{
	if (stall_was_polled(a) != stall_was_polled(b))
		return stall_was_polled(a) ? -1 : 1;
	return (a->seconds < b->seconds) - (a->seconds > b->seconds);
}

static void look_at_qp(struct hang_watch *watch, const struct recording *recording, uint32_t index,
		       struct look *look)
{
	const struct qp_stats *qp = recording_qp(recording, index);
	struct watched_qp *seen = &watch->qps[index];

	if (!qp)
		return;
	if (seen->qp_num != qp->qp_num) /* it has taken the place of a closed one */
		*seen = (struct watched_qp){ .qp_num = qp->qp_num };
	uint64_t completed = qp->send.completed;
	bool completes = completed != seen->completed, awaits = awaits_completion(recording, qp);

	look->open_qps += qp->state == QP_OPEN;
	look->moved |= has_moved(seen, qp, completed);
	if (!awaits || completes || !seen->now.at) {
		seen->now = (struct qp_stall){ awaits ? look->now : 0 };
		seen->told = false;
		return;
	}
	seen->now.seconds = look->now - seen->now.at;
	seen->now.polled_looks += look->polling;
	if (seen->now.seconds < watch->limit_seconds)
		return;
	look->news |= !seen->told || (stall_was_polled(&seen->now) && !stall_was_polled(&seen->worst));
	if (stall_order(&seen->now, &seen->worst) <= 0)
		seen->worst = seen->now;
	if (!seen->told && look->new_stalls++ < MOST_TOLD && watch->out)
		tell_of_stall(watch, recording, qp, &seen->now);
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

/* One of the command's processes that use RDMA, or 0. */
static pid_t find_stopped(const struct recording *recording)
{
	pid_t tried = 0;

	for_each_thread(stats, recording->shm) {
		pid_t pid = counts_in(stats) ? thread_stats_process(stats) : 0;

		if (pid && pid != tried && is_stopped(pid))
			return pid;
		tried = pid;
	}
	return 0;
}

static enum pause_kind pause_now(const struct recording *recording, struct look *look)
{
	if (look->moved || !look->open_qps)
		return PAUSE_NONE;
	look->stopped = find_stopped(recording);
	if (look->stopped)
		return PAUSE_STOPPED;
	return look->polling ? PAUSE_WAITING : PAUSE_IDLE;
}

/* The longest stay, since they are what explains a peer's longest stall. */
static void drop_shortest_pause(struct hang_watch *watch)
{
	struct pause *shortest = watch->pauses, *end = watch->pauses + watch->pause_count--;

	for (struct pause *pause = watch->pauses; pause < end; pause++)
		if (pause->seconds < shortest->seconds)
			shortest = pause;
	memmove(shortest, shortest + 1, (size_t)(end - shortest - 1) * sizeof *shortest);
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

	if (is_new && watch->pause_count == MOST_PAUSES)
		drop_shortest_pause(watch);
	watch->pause_count += is_new;
	watch->pause_listed = true;
	watch->pauses[watch->pause_count - 1] = watch->pause;
	return is_new;
}

bool hangs_look(struct hang_watch *watch, const struct recording *recording, bool resumed)
{
	struct look look = { recording_seconds(recording, recording->ended_ticks),
			     is_polling(watch, recording) };
	bool slept = resumed && look.now - watch->looked_at >= watch->limit_seconds;

	look_at_qps(watch, recording, &look);
	enum pause_kind kind = pause_now(recording, &look);
	bool new_pause = extend_pause(watch, slept ? PAUSE_STOPPED : kind, look.now);

	if (new_pause && look.stopped && watch->out)
		fprintf(watch->out, "rdmameter trace: %s: process %d has been stopped for %s\n",
			who(recording, recording->place.rank).text, look.stopped,
			show_ns(watch->pause.seconds * 1e9).text);
	if (watch->out)
		fflush(watch->out);
	watch->looked_at = look.now;
	return new_pause || look.news;
}

struct qp_stall hangs_stall(const struct hang_watch *watch, uint32_t index)
{
	return index < watch->qp_count ? watch->qps[index].worst : (struct qp_stall){ 0 };
}

json_t *hangs_pauses_to_json(const struct hang_watch *watch)
{
	static const char *const names[] = { NULL, "waiting", "idle", "stopped" };
	json_t *list = json_array();

	for (const struct pause *pause = watch->pauses; pause < watch->pauses + watch->pause_count; pause++)
		json_array_append_new(list, json_pack("{ss so so}", "kind", names[pause->kind], "at_seconds",
						      figure(pause->at), "seconds", figure(pause->seconds)));
	return list;
}
