/* SPDX-License-Identifier: BSD-2-Clause */
/* The far end: it answers a client's hello, and takes its part in each test of the plan. */
#include "measure/responder.h"

#include "measure/doctor.h"
#include "measure/lat_bw.h"
#include "measure/rails.h"
#include "measure/trial.h"
#include "util/json.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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
	s->with_verbs = flag_at(hello, "verbs");
	s->node.reads_serials = flag_at(hello, "serials");
	s->ours.control = control_address(s);
	if (session_take_inventory(s, err))
		return -1;
	session_send(s, "welcome",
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

static int serve_request(struct session *s, json_t *request, const struct limits *limits, struct error *err)
{
	size_t index = (size_t)integer_at(request, "flow");

	if (s->plan.settings.all_rails && (message_is(request, "try") || message_is(request, "path")))
		return node_close(&s->node, &s->supervisor, err) ? -1 : rails_accept(s, request, limits, err);
	if (!message_is(request, "row") || index >= s->plan.flow_count + s->plan.trial_count)
		return fail(err, "protocol", NULL, "the client asked for a row that is not in its plan");
	return serve_row(s, index, err);
}

static int serve_rows(struct session *s, const struct limits *limits, struct error *err)
{
	for (json_t *request; (request = session_receive(s, NULL, "next_row", err));) {
		if (message_is(request, "bye"))
			return 0;
		if (serve_request(s, request, limits, err))
			break;
	}
	return -1;
}

static int serve_plan(struct session *s, json_t *first, const struct limits *limits, struct error *err)
{
	json_t *hello = first ?: session_receive(s, "hello", "hello", err);

	s->supervisor.step = "hello";
	if (!hello || welcome(s, hello, limits, err))
		return -1;
	int rc = doctor_examine(s, NULL, err);

	if (rc)
		return MIN(rc, 0); /* 1 is a doctor's plan with no path to probe */
	if (rails_accept(s, NULL, limits, err))
		return -1;
	return serve_rows(s, limits, err);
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
	int rc = serve_plan(s, hello, limits, err);

	if (rc)
		error_in_step(err, s->supervisor.step);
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
