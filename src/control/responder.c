/* SPDX-License-Identifier: BSD-2-Clause */
/* The far end's side of our protocol. */
#include "control/responder.h"

#include "control/rails.h"
#include "measure/doctor.h"
#include "measure/lat_bw.h"
#include "measure/trial.h"
#include "util/text.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HELLO_NS (60 * SECOND)
#define ROW_SETUP_NS (200 * MILLISECOND) /* with the usual warm-up */

static int over_limit(const char *what, const char *option, uint64_t wanted, uint64_t limit, enum unit unit,
		      struct error *err)
{
	char remedy[80];

	if (wanted <= limit)
		return 0;
	snprintf(remedy, sizeof remedy, "ask for less, or raise %s on the server", option);
	return fail(err, "refused", remedy, "the test needs %s %s, and the server's %s is %s",
		    show_typed(wanted, unit).text, what, option, show_typed(limit, unit).text);
}

static int check_limits(const struct plan *plan, const struct limits *limits, struct error *err)
{
	const struct settings *s = &plan->settings;
	uint64_t memory_bytes = 0, queues = given_or(s->queues, s->threads);

	for (unsigned i = 0; i < plan->flow_count; i++)
		memory_bytes = MAX(memory_bytes, config_memory_bytes(s, &plan->flows[i]));
	for (unsigned i = 0; i < plan->trial_count; i++) {
		struct demand demand = trial_demand(&plan->trials[i]);

		queues = MAX(queues, demand.queues);
		memory_bytes = MAX(memory_bytes, demand.memory_bytes);
	}
	for (unsigned i = 0; i < s->cpus.count; i++)
		if (!cpu_allowed(s->cpus.item[i]))
			return fail(err, "refused", "check --peer-cpu",
				    "the server may not run on processor %d", (int)s->cpus.item[i]);
	return over_limit("queues", "--max-queues", queues, limits->queues, UNIT_COUNT, err)
		       ?: over_limit("of memory", "--max-memory", roundup(memory_bytes, 64 * KIB), limits->memory_bytes, UNIT_BYTES, err)
		       ?: over_limit("in all", "--max-time", plan_time_ns(plan), limits->time_ns, UNIT_NS, err);
}

/* A plan that fits --max-time must not lose its last seconds to the time that setting up takes. */
struct turn_time turn_time(const struct plan *plan, const struct limits *limits)
{
	uint64_t planned_ns = plan_time_ns(plan), rows = plan->flow_count * plan->settings.repeat;
	uint64_t setup_ns = MIN(limits->timeout_ns, HELLO_NS) + MIN(rows * ROW_SETUP_NS, planned_ns);

	if (!planned_ns || plan->settings.forever)
		return (struct turn_time){ 0, limits->time_ns };
	return (struct turn_time){ planned_ns, MAX(limits->time_ns, planned_ns + setup_ns) };
}

int hello_read(struct plan *plan, json_t *hello, const struct limits *limits, struct error *err)
{
	int oldest, newest;

	if (!message_is(hello, "hello") || json_unpack(hello, "{s[ii]}", "protocol", &oldest, &newest))
		return fail(err, "protocol", NULL, "the first message is not a hello");
	if (oldest > PROTOCOL_NEWEST || newest < PROTOCOL_OLDEST)
		return fail(err, "refused", "upgrade the older end",
			    "the client speaks protocol versions %d to %d, and the server %d to %d", oldest,
			    newest, PROTOCOL_OLDEST, PROTOCOL_NEWEST);
	return plan_from_peer(plan, json_object_get(hello, "plan"), err)
		       ?: limits ? check_limits(plan, limits, err)
				 : 0;
}

/* Over ssh, the address that the client dialled is the third word of SSH_CONNECTION. */
static struct in6_addr control_address(const struct session *s)
{
	struct in6_addr address = ip_of_socket(s->channel.in_fd, false);
	char word[INET6_ADDRSTRLEN];

	if (s->channel.in_fd == STDIN_FILENO &&
	    sscanf(getenv("SSH_CONNECTION") ?: "", "%*s %*s %45s", word) == 1)
		ip_parse(word, &address);
	return address;
}

static int welcome(struct session *s, json_t *hello, const struct limits *limits, struct error *err)
{
	if (hello_read(&s->plan, hello, limits, err))
		return -1;
	if (limits)
		s->deadline_ns = rdmm_monotonic_ns() + turn_time(&s->plan, limits).allowed_ns;
	s->supervisor.timeout_ns = MIN(s->plan.settings.timeout_ns, limits ? limits->timeout_ns : UNSET);
	session_pace(s, s->plan.settings.timeout_ns);
	s->so_far_every_ns = SO_FAR_OFTEN_NS;
	s->with_verbs = json_is_true(json_object_get(hello, "verbs"));
	s->ours.control = control_address(s);
	if (session_take_inventory(s, err))
		return -1;
	channel_send(&s->channel, "welcome",
		     json_pack("{si sb sI so* so}", "protocol", PROTOCOL_NEWEST, "guarded", s->role.guarded,
			       "timeout_ns", (json_int_t)s->supervisor.timeout_ns, "max_time_ns",
			       limits ? json_integer((json_int_t)limits->time_ns) : NULL, "inventory",
			       inventory_to_json(&s->ours)));
	return 0;
}

static int serve_row(struct session *s, size_t index, struct error *err)
{
	struct outcome outcome;

	if (index >= s->plan.flow_count)
		return trial_run(s, &s->plan.trials[index - s->plan.flow_count], &(struct trial_results){ 0 },
				 err);
	int rc = row_measure(s, &s->plan.flows[index], &outcome, err);

	outcome_clear(&outcome);
	if (!rc)
		session_close_side(s);
	return rc;
}

static int serve_rows(struct session *s, struct error *err)
{
	for (;;) {
		json_t *request = session_expect(s, NULL, "next_row", err);
		size_t index = (size_t)json_integer_value(json_object_get(request, "flow"));
		bool bye = message_is(request, "bye"),
		     row = message_is(request, "row") && index < s->plan.flow_count + s->plan.trial_count;

		json_decref(request);
		if (!row)
			return bye ? 0
				   : fail(err, "protocol", NULL,
					  "the client asked for a row that is not in its plan");
		if (serve_row(s, index, err))
			return -1;
	}
}

int respond(struct channel *channel, json_t *hello, const char *client, const struct limits *limits,
	    struct error *err)
{
	struct session *s = session_new(HELLO_NS, err);

	if (!s) {
		channel_send_error(channel, err);
		channel_close(channel, HANG_UP_NS);
		return -1;
	}
	s->channel = *channel;
	s->channel.limit = MESSAGE_BYTES;
	s->channel.heard_ns = rdmm_monotonic_ns();
	s->role.guarded = limits != NULL;
	TEXT_COPY(s->peer, client);
	hello = json_incref(hello) ?: session_expect(s, "hello", "hello", err);
	s->supervisor.step = "hello";
	int rc = !hello || welcome(s, hello, limits, err) ? -1 : doctor_examine(s, NULL, err);

	rc = rc ? MIN(rc, 0) : rails_accept(s, err) ?: serve_rows(s, err);
	json_decref(hello);
	if (rc && !*err->step)
		TEXT_COPY(err->step, s->supervisor.step);
	session_end(s, err);
	session_free(s);
	return rc;
}

/* It prints nothing: the client has been told of any failure, and shares this standard error. */
int respond_to_parent(int in_fd, int out_fd)
{
	struct channel channel;

	/* Ctrl-C is for the client, which then stops this end in good order. */
	setpgid(0, 0);
	signal(SIGTTOU, SIG_IGN);
	stdout = stderr; /* some of libfabric's providers print there, and it may be the channel */

	channel_open(&channel, in_fd, out_fd, MESSAGE_BYTES);
	return respond(&channel, NULL, "the client", NULL, &(struct error){ 0 }) ? 1 : 0;
}
