/* SPDX-License-Identifier: BSD-2-Clause */
/* Traces each QP of a job that failed or stalled to a rank that had ended or paused, or else to its link. */
#include "report/job/job.h"

#include <math.h>
#include <signal.h>

/* Hangs are looked for once a second, hosts' clocks differ, and a process takes a while to end. */
#define SLACK_SECONDS 5.0

/* What is held against a rank. */
struct rank_suspect {
	bool ended;
	size_t links; /* to other ranks, that failed or stalled */
};

/* In the job's seconds. */
struct trouble_time {
	double began, ended;
};

static const struct job_rank *rank_at(const struct traced_job *job, const json_t *row, const char *key)
{
	return json_object_get(row, key) ? &job->ranks[integer_at(row, key)] : NULL;
}

/* A stall that was over long before the failure has nothing to do with it. */
static struct trouble_time trouble_time(const struct traced_job *job, const json_t *row)
{
	const json_t *stall = json_object_get(row, "stall"), *failure = json_object_get(row, "failure");
	double origin = rank_at(job, row, "end")->began;
	double began = origin + number_at(stall, "at_seconds"), ended = began + number_at(stall, "seconds");
	double failed = origin + number_at(failure, "at_seconds");

	if (failure && (!stall || failed > ended + SLACK_SECONDS))
		return (struct trouble_time){ failed, failed };
	return (struct trouble_time){ began, ended };
}

static struct label trouble_label(const json_t *row)
{
	struct label label = label_of("on %s", text_at(row, "device"));

	if (json_object_get(row, "qp_num"))
		label_add(&label, " QP %.0f", number_at(row, "qp_num"));
	if (json_object_get(row, "failure"))
		label_add(&label, " %s", failure_label(json_object_get(row, "failure")).text);
	else
		label_add(&label, " work was outstanding for %s",
			  show_ns(json_number_value(value_at(row, "stall.seconds")) * 1e9).text);
	return label;
}

/* Whether the peer did not answer, rather than refused the request. */
static bool is_silence(const json_t *row)
{
	static const char *const silences[] = { "retry_exc_err", "resp_timeout_err",
						"ETIMEDOUT",	 "EHOSTUNREACH",
						"ECONNABORTED",	 "ECONNRESET",
						"ENOTCONN",	 NULL };
	const json_t *failure = json_object_get(row, "failure");

	return !failure || text_find(silences, text_at(failure, "status")) >= 0;
}

/* A launcher ends the other ranks with none of these. */
static bool has_crashed(const struct job_rank *rank)
{
	json_int_t signal = integer_at(rank->facts, "signal");

	return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
	       signal == SIGABRT;
}

/* Its QPs are gone before its end is seen. But it may also have ended because the link had failed. */
static bool ended_before(const struct job_rank *peer, struct trouble_time time)
{
	bool crashed_alone = has_crashed(peer) && !number_at(peer->row, "failed");

	return !flag_at(peer->facts, "running") &&
	       peer->ended <= time.began + (crashed_alone ? SLACK_SECONDS : 0);
}

/* Whether @peer was not polling, and the trouble was over once it did. */
static bool paused_throughout(const struct job_rank *peer, struct trouble_time time)
{
	for_each_at(pause, peer->facts, "pauses") {
		double began = peer->began + number_at(pause, "at_seconds");
		double ended = began + number_at(pause, "seconds");

		if (!text_is(pause, "kind", "waiting") && began <= time.ended && ended >= time.began &&
		    ended + SLACK_SECONDS >= fmin(time.ended, peer->ended))
			return true;
	}
	return false;
}

static void name_ended(const struct traced_job *job, const json_t *row, const struct job_rank *peer)
{
	job_finding(job, "ended_rank", peer, "its own output says why",
		    sentence("%s ended with status %.0f after %s, and then %s could not reach it: %s",
			     rank_name(peer).text, number_at(peer->facts, "exit_status"),
			     show_ns((peer->ended - peer->began) * 1e9).text,
			     rank_name(rank_at(job, row, "end")).text, trouble_label(row).text));
}

/* Whether the rank at the other end explains the trouble. Names one that had ended, once. */
static bool blame_peer(const struct traced_job *job, const json_t *row, struct rank_suspect *suspects)
{
	const struct job_rank *peer = rank_at(job, row, "peer_end");
	struct trouble_time time = trouble_time(job, row);

	if (!peer)
		return false;
	if (ended_before(peer, time)) {
		if (!suspects[peer - job->ranks].ended)
			name_ended(job, row, peer);
		suspects[peer - job->ranks].ended = true;
		return is_silence(row);
	}
	/* An adapter answers for a process that is stopped, if only with RNR NAKs. */
	if (text_is(json_object_get(row, "failure"), "status", "retry_exc_err"))
		return false;
	return is_silence(row) && paused_throughout(peer, time);
}

/* Work that has completed stays outstanding for as long as its rank does not poll. */
static bool is_in_trouble(const json_t *row)
{
	return text_is(row, "kind", "queue_pair") &&
	       (json_object_get(row, "failure") || flag_at(json_object_get(row, "stall"), "polled"));
}

/* The first row for each pair of ranks that nothing explains yet. */
static json_t *unexplained_links(const struct traced_job *job, struct rank_suspect *suspects)
{
	json_t *links = json_object();

	for_each_row(row, job->merged) {
		if (!is_in_trouble(row) || blame_peer(job, row, suspects))
			continue;
		json_int_t from = integer_at(row, "end");
		json_int_t to = json_object_get(row, "peer_end") ? integer_at(row, "peer_end") : NO_RANK;
		const char *key = FORMAT("%lld %lld", (long long)MIN(from, to), (long long)MAX(from, to));
		const json_t *earlier = json_object_get(links, key);

		if (!earlier && to != NO_RANK) {
			suspects[from].links += is_silence(row);
			suspects[to].links += is_silence(row);
		}
		if (!earlier || (!json_object_get(earlier, "failure") && json_object_get(row, "failure")))
			json_object_set(links, key, row);
	}
	return links;
}

static void name_link(const struct traced_job *job, const json_t *row)
{
	const struct job_rank *from = rank_at(job, row, "end"), *to = rank_at(job, row, "peer_end");
	struct label peer =
		to ? rank_name(to) : label_from(*text_at(row, "peer") ? text_at(row, "peer") : "a peer");
	const char *remedy = is_silence(row) ? "check the ports, cables and switches between them, and that "
					       "the peer posts receives"
					     : NULL;
	json_t *finding = job_finding(
		job, json_object_get(row, "failure") ? "failed_link" : "stalled_link", from, remedy,
		sentence("from %s to %s: %s", rank_name(from).text, peer.text, trouble_label(row).text));

	if (to)
		job_finding_add_rank(job, finding, to);
}

void job_find_links(const struct traced_job *job)
{
	struct rank_suspect *suspects = new_array(job->count, struct rank_suspect);
	json_auto_t *links = unexplained_links(job, suspects);
	size_t count = json_object_size(links);

	for (size_t i = 0; i < job->count; i++)
		if (count > 1 && suspects[i].links == count)
			job_finding(job, "unreachable_rank", &job->ranks[i],
				    "check its adapter, its cable and that it posts receives",
				    sentence("%s is at one end of all %zu links that failed or stalled",
					     rank_name(&job->ranks[i]).text, count));
	for_each_member(key, row, links)
		name_link(job, row);
	free(suspects);
}
