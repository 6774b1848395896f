/* SPDX-License-Identifier: BSD-2-Clause */
/* The ends that a rank has of one turn's links. */
#include "cluster/rank_turn.h"

#include "cluster/mpi.h"
#include "result/matrix.h"
#include "result/result.h"
#include "result/usage.h"
#include "util/fatal.h"
#include "util/json.h"

#define for_each_open_end(end, turn)                                                                         \
	for (struct link_end *end = (turn)->ends; end < (turn)->ends + (turn)->count; end++)                 \
		if (!end->over)

static void relay(const struct rank_turn *turn, const struct link_end *end, json_t *message)
{
	mpi_send(end->peer_rank, "relay",
		 json_pack("{sI si so*}", "serial", turn->serial, "id", end->id, "message", message));
}

static void hang_up(const struct rank_turn *turn, struct link_end *end)
{
	if (end->control.limit)
		relay(turn, end, NULL);
	channel_close(&end->control, 0);
}

static void add_reading(struct rank_turn *turn, int id, const json_t *report)
{
	struct reading_record record = { id, (float)number_at(report, "cell"),
					 (float)number_at(report, "seconds"), flag_at(report, "starved") };

	bytes_append(&turn->readings, &record, sizeof record);
	json_array_append(turn->details, json_object_get(report, "details"));
}

/* Takes over @report, which may be NULL. */
static void end_link(struct rank_turn *turn, struct link_end *end, json_t *report)
{
	hang_up(turn, end);
	channel_close(&end->report, 0);
	if (end->process >= 0)
		spawner_release(turn->spawner, end->process, flag_at(report, "stays"));
	end->over = true;
	if (end->dials && report)
		add_reading(turn, end->id, report);
	json_decref(report);
}

static void fail_link(struct rank_turn *turn, struct link_end *end, const struct error *why)
{
	end_link(turn, end,
		 json_pack("{sf s{so}}", "cell", CELL_FAILED, "details", "error", error_to_json(why)));
}

static void open_end(struct rank_turn *turn, const struct link_job *job, uint64_t now_ns)
{
	struct link_end *end = &turn->ends[turn->count++];
	struct error why = { 0 };
	int fds[LINK_FDS];

	*end = (struct link_end){ job->id, job->peer_rank, spawner_start(turn->spawner, job, fds, &why),
				  job->flags & JOB_DIALS, .heard_ns = now_ns };
	if (end->process < 0) {
		relay(turn, end, NULL);
		fail_link(turn, end, &why);
		return;
	}
	channel_open(&end->control, fds[LINK_CONTROL], fds[LINK_CONTROL], MESSAGE_BYTES);
	channel_open(&end->report, fds[LINK_REPORT], fds[LINK_REPORT], MESSAGE_BYTES);
}

static size_t count_jobs(struct records jobs)
{
	size_t count = 0;

	for (struct link_job job; link_job_take(&job, &jobs);)
		count++;
	return count;
}

void rank_turn_open(struct rank_turn *turn, struct spawner *spawner, const json_t *message, json_t **counters,
		    uint64_t now_ns)
{
	struct records jobs = records_of(message);
	struct link_job job;

	*turn = (struct rank_turn){ spawner, integer_at(message, "serial"),
				    .ends = new_array(count_jobs(jobs), struct link_end),
				    .details = json_array() };
	for (size_t i = 0; link_job_take(&job, &jobs); i++) {
		open_end(turn, &job, now_ns);
		counters[job.rail] = counters[job.rail] ?: json_object();
		turn->ends[i].counters = counters[job.rail];
	}
}

static void open_gate(struct link_end *end)
{
	if (end->at_gate && end->control.limit)
		channel_send(&end->control, "gate", NULL);
	end->at_gate = false;
}

void rank_turn_deliver(struct rank_turn *turn, const json_t *envelope)
{
	json_t *message = json_object_get(envelope, "message");

	for_each_open_end(end, turn) {
		if (end->id != integer_at(envelope, "id") || !end->control.limit)
			continue;
		/* The other end's rank has had its "go" before we have. */
		if (message_is(message, "armed"))
			open_gate(end);
		if (!message)
			channel_close(&end->control, 0);
		else if (!turn->started && message_is(message, "gate"))
			end->at_gate = true;
		else
			channel_send(&end->control, text_at(message, "type"), json_incref(message));
	}
}

void rank_turn_start(struct rank_turn *turn)
{
	turn->started = true;
	for_each_open_end(end, turn)
		open_gate(end);
}

static json_t *counters_in(const json_t *ran)
{
	return json_object_get(json_object_get(json_object_get(ran, "tally"), "costs"), "counters");
}

/* Each is [id, dials, counters], with a link of its rail. */
static json_t *take_counters(struct rank_turn *turn)
{
	json_t *list = json_array();

	for (struct link_end *end = turn->ends; end < turn->ends + turn->count; end++) {
		if (json_object_size(end->counters))
			json_array_append_new(
				list, json_pack("[i b o]", end->id, end->dials, json_copy(end->counters)));
		json_object_clear(end->counters);
	}
	return list;
}

static bool has_details(const struct rank_turn *turn)
{
	for (size_t i = 0; i < json_array_size(turn->details); i++)
		if (json_object_size(json_array_get(turn->details, i)))
			return true;
	return false;
}

/* What is empty is left out, since rank 0 has to read that of every rank. */
json_t *rank_turn_take_outcome(struct rank_turn *turn, bool with_counters)
{
	json_t *done =
		json_pack("{sI so}", "serial", turn->serial, "records", records_to_json(&turn->readings));

	if (has_details(turn))
		json_object_set(done, "details", turn->details);
	if (with_counters)
		json_object_set_new(done, "counters", take_counters(turn));
	return done;
}

/* A link process bounds its own waits and speaks while it works, so only a frozen one is silent for long. */
static bool poll_end(struct rank_turn *turn, struct link_end *end, uint64_t now_ns, uint64_t timeout_ns)
{
	struct error why = { 0 };
	json_t *report = NULL, *message;
	/* The report comes last, so once it has been seen, the control channel holds all that was said. */
	int reported = channel_receive(&end->report, &report, &(struct error){ 0 }), got = 0;
	bool spoke = reported;

	while (end->control.limit &&
	       (got = channel_receive(&end->control, &message, &(struct error){ 0 })) > 0) {
		spoke |= !message_is(message, "alive");
		if (message_is(message, "ran"))
			counters_merge(end->counters, counters_in(message));
		relay(turn, end, message);
		end->heard_ns = now_ns;
	}
	if (got < 0)
		hang_up(turn, end);
	if (reported < 0)
		error_set(&why, "peer_lost", "look in its kernel log",
			  "the process that drove the link crashed");
	else if (!reported && now_ns - end->heard_ns > 2 * timeout_ns + SECOND)
		error_set(&why, "peer_silent", "look in its kernel log",
			  "the process that drove the link froze");
	if (reported > 0)
		end_link(turn, end, report);
	else if (error_held(&why))
		fail_link(turn, end, &why);
	return spoke;
}

bool rank_turn_poll(struct rank_turn *turn, uint64_t now_ns, uint64_t timeout_ns)
{
	bool spoke = false;

	for_each_open_end(end, turn)
		spoke |= poll_end(turn, end, now_ns, timeout_ns);
	return spoke;
}

bool rank_turn_is_through(const struct rank_turn *turn)
{
	for_each_open_end(end, turn)
		if (!end->at_gate)
			return false;
	return true;
}

bool rank_turn_give_up(struct rank_turn *turn)
{
	bool any = !rank_turn_is_through(turn);
	struct error why = { 0 };

	error_set(&why, "stalled", NULL, "it had not %s long after the other links had",
		  turn->started ? "finished" : "connected");
	error_in_step(&why, turn->started ? "run" : "connect");
	for_each_open_end(end, turn)
		if (!end->at_gate)
			fail_link(turn, end, &why);
	return any;
}

static size_t add_poll_fds(const struct channel *channel, struct pollfd fds[2])
{
	channel_wants(channel, fds);
	return channel->limit ? 2 : 0;
}

size_t rank_turn_wants(const struct rank_turn *turn, struct pollfd *fds)
{
	size_t count = 0;

	for_each_open_end(end, turn) {
		count += add_poll_fds(&end->control, fds + count);
		count += add_poll_fds(&end->report, fds + count);
	}
	return count;
}

void rank_turn_close(struct rank_turn *turn)
{
	for_each_open_end(end, turn)
		end_link(turn, end, NULL);
	free(turn->readings.data);
	json_decref(turn->details);
	free(turn->ends);
	*turn = (struct rank_turn){ 0 };
}
