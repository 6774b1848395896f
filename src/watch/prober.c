/* SPDX-License-Identifier: BSD-2-Clause */
/* Sleeps until a probe is due or a message has come, on any rail. */
#include "watch/prober.h"

#include "host/cpus.h"
#include "watch/hello.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#define POLL_NS (10 * MILLISECOND) /* for an endpoint that has no file to wait on */

enum { EVENTS_PER_TURN = 32 };

struct prober {
	struct agent *agent;
	uint64_t unseen_ns, unseen_at_sleep_ns;
};

int prober_watch_fd(const struct agent *agent, int fd, uint32_t source, struct error *err)
{
	struct epoll_event event = { EPOLLIN, { .u32 = source } };

	if (epoll_ctl(agent->epoll_fd, EPOLL_CTL_ADD, fd, &event))
		return fail(err, "system", NULL, "cannot wait for events: %m");
	return 0;
}

/* Without the adapter's stamps, time that this thread spent waiting for a CPU would pass for the fabric's. */
static struct probe_time time_on(struct prober *prober, const struct watch_rail *rail, uint64_t stamp)
{
	struct agent *agent = prober->agent;

	if (rail->endpoint->clock_khz)
		return (struct probe_time){ .ns = agent_now(agent), .stamp = stamp };
	uint64_t waited_ns = cpu_lost_ns(true), now_ns = agent_now(agent);

	prober->unseen_ns = waited_ns + agent->paused_ns;
	return (struct probe_time){ now_ns, rail->endpoint->fd < 0 ? now_ns : prober->unseen_ns };
}

static void send_message(struct watch_rail *rail, struct watch_link *link, struct probe_message message,
			 uint64_t tag)
{
	uint8_t data[PROBE_BYTES];

	message.token = link->far.token;
	message.cookie = message.kind == PROBE_REQUEST ? link->far_cookie : link->budget.cookie;
	size_t bytes = probe_encode(&message, data);

	if (link->route && budget_spend(&link->budget, bytes))
		rail->ops->send(rail->endpoint, link->route, data, bytes, tag);
	rail->has_events = true;
}

/* The answer goes to the port that the peer's hello named, wherever the probe came from. */
static void take_probe(struct prober *prober, struct watch_rail *rail, struct watch_link *link,
		       const struct probe_message *probe, uint64_t stamp)
{
	struct probe_message message = { .kind = PROBE_EARLY_ANSWER, .sequence = probe->sequence };

	link->budget.confirmed |= probe->cookie == link->budget.cookie;
	if (!rail->endpoint->clock_khz) {
		uint64_t came_ns = rdmm_monotonic_ns();
		struct probe_time now = time_on(prober, rail, 0);
		uint64_t unseen_ns = prober->unseen_ns - prober->unseen_at_sleep_ns;

		message.kind = PROBE_ANSWER;
		message.delay_ns = MIN(now.ns - came_ns, UINT32_MAX);
		message.unseen_ns = rail->endpoint->fd < 0 ? POLL_NS : MIN(unseen_ns, UINT32_MAX);
	}
	send_message(rail, link, message, stamp);
}

/* An early answer's tag is the stamp of the probe's arrival. */
static void take_sent(struct watch_rail *rail, struct watch_link *link, const struct probe_message *sent,
		      const struct datagram_event *event)
{
	const struct datagram_endpoint *endpoint = rail->endpoint;

	if (sent->kind == PROBE_REQUEST)
		window_left(&link->window, sent->sequence, event->stamp);
	if (sent->kind != PROBE_EARLY_ANSWER)
		return;
	uint64_t delay_ns =
		stamps_apart_ns(event->tag, event->stamp, endpoint->clock_khz, endpoint->clock_mask);

	send_message(rail, link,
		     (struct probe_message){ .kind = PROBE_DELAY,
					     .sequence = sent->sequence,
					     .delay_ns = MIN(delay_ns, UINT32_MAX) },
		     0);
}

static void take_answer(struct watch_link *link, const struct probe_message *message, struct probe_time now)
{
	link->far_cookie = message->cookie;
	link->budget.confirmed |= window_answer(&link->window, message, now);
}

static struct watch_link *find_link(const struct agent *agent, unsigned rail, uint64_t token, bool is_far)
{
	for_each_peer(peer, agent) {
		struct watch_link *link = peer->links[rail];

		if (token == (is_far ? link->far.token : link->token))
			return link;
	}
	return NULL;
}

static void take_event(struct prober *prober, unsigned index, const struct datagram_event *event)
{
	struct agent *agent = prober->agent;
	struct watch_rail *rail = &agent->rails[index];
	struct watch_link *link = NULL;
	struct probe_message message;

	if (probe_decode(&message, event->data, event->bytes))
		link = find_link(agent, index, message.token, event->sent);
	if (!link)
		agent->ignored_messages += event->bytes && !event->sent;
	else if (event->sent)
		take_sent(rail, link, &message, event);
	else if (message.kind != PROBE_REQUEST)
		take_answer(link, &message, time_on(prober, rail, event->stamp));
	else
		take_probe(prober, rail, link, &message, event->stamp);
}

/* Takes only so many, so that a flood on one rail does not hold up the others. */
static void take_events(struct prober *prober, unsigned index)
{
	struct agent *agent = prober->agent;
	struct watch_rail *rail = &agent->rails[index];
	struct datagram_event event;
	int count = 1;

	for (unsigned i = 0; i < EVENTS_PER_TURN && count > 0; i++) {
		count = rail->ops->poll(rail->endpoint, &event, &rail->failure);
		if (count > 0)
			take_event(prober, index, &event);
	}
	rail->has_events = count > 0;
	if (count < 0) {
		epoll_ctl(agent->epoll_fd, EPOLL_CTL_DEL, rail->endpoint->fd, NULL);
		agent_wake_main(agent);
	}
}

static bool rail_works(const struct watch_rail *rail)
{
	return rail->endpoint && !error_held(&rail->failure);
}

static void send_probe(struct prober *prober, struct watch_rail *rail, struct watch_link *link)
{
	link->window.clock_khz = rail->endpoint->clock_khz;
	link->window.clock_mask = rail->endpoint->clock_mask;
	uint32_t sequence = window_send(&link->window, time_on(prober, rail, 0));

	send_message(rail, link, (struct probe_message){ .kind = PROBE_REQUEST, .sequence = sequence }, 0);
}

/* Returns when the next is due. Each link has a phase of its own, so that probes do not queue up. */
static uint64_t probe_if_due(struct prober *prober, struct watch_rail *rail, struct watch_link *link,
			     uint64_t now_ns)
{
	uint64_t interval_ns = prober->agent->request->interval_ns;

	if (!link->probed || !rail_works(rail) || !link_is_routed(link) || !link->far.answering_ns ||
	    link->silent) {
		link->next_probe_ns = 0;
		return UNSET;
	}
	if (now_ns < link->next_probe_ns)
		return link->next_probe_ns;
	if (budget_allows_probe(&link->budget))
		send_probe(prober, rail, link);
	link->next_probe_ns = now_ns + interval_ns - (now_ns + link->token % interval_ns) % interval_ns;
	return link->next_probe_ns;
}

static void send_what_is_due(struct prober *prober, uint64_t now_ns)
{
	struct agent *agent = prober->agent;
	uint64_t next_ns = now_ns + agent->request->timeout_ns / 4;

	for_each_peer(peer, agent) {
		for (unsigned i = 0; i < agent->rail_count; i++) {
			uint64_t probe_ns = probe_if_due(prober, &agent->rails[i], peer->links[i], now_ns);
			uint64_t hello_ns = hello_tend(agent, peer, i, now_ns);

			next_ns = MIN(next_ns, MIN(probe_ns, hello_ns));
		}
	}
	agent->next_due_ns = next_ns;
}

/* Returns how long the prober may sleep. */
static uint64_t take_turn(struct prober *prober)
{
	struct agent *agent = prober->agent;
	uint64_t now_ns = agent_now(agent), sleep_ns = UNSET;

	if (now_ns >= agent->next_due_ns)
		send_what_is_due(prober, now_ns);
	for (unsigned i = 0; i < agent->rail_count; i++) {
		struct watch_rail *rail = &agent->rails[i];

		if (!rail_works(rail))
			continue;
		if (rail->endpoint->fd < 0)
			sleep_ns = MIN(sleep_ns, POLL_NS);
		if (rail->has_events || rail->endpoint->fd < 0)
			take_events(prober, i);
		if (rail->has_events)
			sleep_ns = 0;
	}
	return MIN(sleep_ns, agent->next_due_ns - now_ns);
}

static void note_source(struct agent *agent, uint32_t source)
{
	if (source == WAKE_FOR_HELLO)
		hello_receive(agent);
	else if (source == WAKE_FOR_CHANGE)
		eventfd_read(agent->wake_prober_fd, &(eventfd_t){ 0 });
	else
		agent->rails[source].has_events = true;
}

void *prober_run(void *argument)
{
	struct prober prober = { .agent = argument };
	struct agent *agent = prober.agent;
	struct epoll_event events[MAX_RAILS + 2];

	agent_lock(agent);
	while (!agent->stopping) {
		uint64_t sleep_ns = take_turn(&prober);

		if (sleep_ns)
			prober.unseen_at_sleep_ns = prober.unseen_ns;
		agent_unlock(agent);
		int count = epoll_wait(agent->epoll_fd, events, ARRAY_SIZE(events),
				       (int)howmany(sleep_ns, MILLISECOND));

		agent_lock(agent);
		for (int i = 0; i < count; i++)
			note_source(agent, events[i].data.u32);
	}
	agent_unlock(agent);
	return NULL;
}
