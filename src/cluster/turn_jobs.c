/* SPDX-License-Identifier: BSD-2-Clause */
/* Rank 0 makes a job for each end of a turn's links, and sends them to the ranks to connect. */
#include "cluster/turn_jobs.h"

#include "cluster/mpi.h"
#include "util/fatal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* For text that is known to be printable, and is copied thousands of times in a turn. */
#define COPY_NAME(array, from) memccpy(array, from, 0, sizeof(array) - 1)

int turn_waiting_flag(const struct coordinator *c, unsigned flow)
{
	bool contends = pattern_contends(c->request->pattern);

	if (!contends && !(c->budget.shares_cpus && c->layout.shares_machine && !c->layout.one_host))
		return 0;
	return c->lacks_events[flow] ? JOB_YIELDS : JOB_SLEEPS;
}

static uint64_t rails_of(const struct link_turn *turn)
{
	uint64_t rails = 0;

	for (size_t id = 0; id < turn->count; id++)
		rails |= 1ULL << turn->links[id].rail;
	return rails;
}

/* What both ends of a link have in common. @rails has a bit for each of the turn's. */
static struct link_job job_of(const struct coordinator *c, const struct link_turn *turn, size_t id,
			      uint64_t rails)
{
	const struct turn_link *link = &turn->links[id];
	uint64_t bit = 1ULL << link->rail;
	uint64_t described = *described_rails(c, turn->flow, link->hop.from) &
			     *described_rails(c, turn->flow, link->hop.to);
	struct link_job job = { .id = (int)id,
				.flow = (int)turn->flow,
				.rail = (int)link->rail,
				.flow_label = (int)link->flow_label,
				.cpu_shares = c->budget.shares_cpus ? 1 : (int)c->budget.rails_at_once,
				.flags = turn_waiting_flag(c, turn->flow) };

	job.cpu_share = __builtin_popcountll(rails & (bit - 1)) % job.cpu_shares;
	if (c->request->flows[turn->flow].test == TEST_BW)
		job.best_mbps = (int)ceilf(c->best_cell[turn->flow] * 1000);
	if (turn->retest)
		job.flags |= JOB_RETEST;
	if (link->heavy)
		job.flags |= JOB_HEAVY;
	if (link->wants_row)
		job.flags |= JOB_WANTS_ROW;
	if (!(described & bit))
		job.flags |= JOB_WANTS_ENDS;
	COPY_NAME(job.interface, c->layout.rails[link->rail].interface);
	return job;
}

static void add_job(struct coordinator *c, struct link_job job, uint32_t host, uint32_t other)
{
	const struct cluster_host *peer = &c->layout.hosts[other];

	job.peer_rank = peer->rank;
	COPY_NAME(job.device, layout_device(&c->layout, host, job.rail));
	COPY_NAME(job.peer_device, layout_device(&c->layout, other, job.rail));
	COPY_NAME(job.peer_name, peer->name);
	COPY_NAME(job.peer_address, c->layout.one_host ? "" : peer->info.address);
	link_job_append(&job, &rank_of(c, host)->jobs);
}

static void remember_turn(struct coordinator *c, const struct link_turn *turn)
{
	free(c->connecting.links);
	c->connecting = (struct connecting_turn){ c->connecting.serial + 1, *turn,
						  new_array(turn->count, struct turn_link) };
	c->connecting.turn.links =
		memcpy(c->connecting.links, turn->links, turn->count * sizeof *turn->links);
}

bool turn_is_connecting(const struct coordinator *c, const struct link_turn *turn)
{
	const struct link_turn *sent = &c->connecting.turn;

	if (!sent->links || sent->flow != turn->flow || sent->count != turn->count ||
	    sent->retest != turn->retest)
		return false;
	for (const struct turn_link *a = sent->links, *b = turn->links; a < sent->links + sent->count;
	     a++, b++)
		if (a->hop.from != b->hop.from || a->hop.to != b->hop.to || a->rail != b->rail ||
		    a->flow_label != b->flow_label || a->heavy != b->heavy || a->wants_row != b->wants_row)
			return false;
	return true;
}

void turn_send(struct coordinator *c, const struct link_turn *turn)
{
	uint64_t rails = rails_of(turn);
	uint64_t kept_rails = c->budget.rails_at_once < c->layout.rail_count ? rails : UINT64_MAX;

	remember_turn(c, turn);
	for (size_t id = 0; id < turn->count; id++) {
		struct hop hop = dialled(c, turn, id);
		struct link_job job = job_of(c, turn, id, rails);

		if (rank_of(c, hop.from)->lost || rank_of(c, hop.to)->lost)
			continue;
		add_job(c, job, hop.to, hop.from);
		job.flags |= JOB_DIALS;
		add_job(c, job, hop.from, hop.to);
	}
	for (int rank = 0; rank < c->rank->count; rank++) {
		struct rank_state *state = &c->states[rank];
		bool has_jobs = state->jobs.used;

		if (has_jobs || (state->connecting && !state->lost))
			mpi_send(rank, "turn",
				 json_pack("{sI sI so}", "serial", c->connecting.serial, "rails",
					   (json_int_t)kept_rails, "records", records_to_json(&state->jobs)));
		state->connecting = has_jobs;
		state->ready = false;
	}
}
