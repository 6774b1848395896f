/* SPDX-License-Identifier: BSD-2-Clause */
/* The input's first line is a client's hello, which gives the plan. The rest is all that the server says. */
#include "measure/client.h"
#include "result/result.h"
#include "stage.h"

#include <string.h>

static int peer_fd;

REPLACE(dial);

int IN_PLACE_OF(dial)(struct session *s, const struct destination *destination, int (*serve)(int, int),
		      pid_t *child, struct error *err)
{
	(void)destination, (void)serve, (void)err;
	*child = 0;
	s->role.dials = true;
	channel_open(&s->channel, peer_fd, peer_fd, MESSAGE_BYTES);
	return 0;
}

static int take_row(void *context, const json_t *row, struct error *err)
{
	(void)context, (void)err;
	REQUIRE(json_is_string(json_object_get(row, "status")));
	return 0;
}

static void ignore_progress(void *context, const struct progress *progress)
{
	(void)context, (void)progress;
}

static const char *command_of(const struct plan *plan)
{
	if (!plan->flow_count)
		return trial_names[plan->trials[0].kind];
	return plan->trial_count ? "survey" : test_names[plan->flows[0].test];
}

static void converse(const struct plan *plan, const uint8_t *data, size_t size)
{
	json_t *result = result_new(command_of(plan), (char *[]){ "rdmameter", NULL });
	struct error err = { 0 };
	bool must_exit;

	peer_fd = stage_peer(data, size);
	require_explained(client_run(plan, &(struct destination){ "192.0.2.2" },
				     &(struct observer){ take_row, ignore_progress }, result, &must_exit,
				     &err),
			  &err);
	require_harmless(result);
	json_decref(result);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct plan plan;
	const uint8_t *newline = memchr(data, '\n', size);
	json_t *hello = newline ? json_loadb((const char *)data, newline - data, 0, NULL) : NULL;

	if (hello && hello_read(&plan, hello, &stage_limits, &(struct error){ 0 }) == 0)
		converse(&plan, newline + 1, size - (newline + 1 - data));
	json_decref(hello);
	return 0;
}
