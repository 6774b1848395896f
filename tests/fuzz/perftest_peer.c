/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The input's first line is a compatible command, with its options. The rest is all that the other
 * end says, from its version on.
 */
#include "compat/perftest/control.h"
#include "compat/perftest/ports.h"
#include "compat/perftest/run.h"
#include "stage.h"

#include <getopt.h>
#include <string.h>

static const uint8_t *said;
static size_t said_bytes;

REPLACE(control_connect);
REPLACE(relay_explain);
REPLACE(relay_close);

int IN_PLACE_OF(control_connect)(struct perftest_ctx *c, struct error *err)
{
	/* Whether there is a relay decides the form of the records. Nothing looks inside it. */
	c->relay = c->options.cm_queues || c->options.cm_control ? (struct relay *)c : NULL;
	if (session_take_inventory(c->session, err) || ports_keep_named(&c->session->ours, &c->options, err))
		return -1;
	return stage_peer(said, said_bytes);
}

void IN_PLACE_OF(relay_explain)(const struct relay *relay, struct error *err)
{
	(void)relay, (void)err;
}

void IN_PLACE_OF(relay_close)(struct relay *relay)
{
	(void)relay;
}

/* Some options name files or a GPU, which no input may reach. */
static bool read_command(struct perftest_ctx *c, struct words *words)
{
	const struct tool *tool = tool_find(words->word[0]);
	struct options *o = &c->options;
	struct error err = { 0 };

	optind = 0;
	if (!tool || options_parse(o, tool, words->count, words->word, &err) || o->json || o->payload_path ||
	    o->gpu_bus_id || o->counters || o->queues > stage_limits.queues)
		return false;
	o->settings.timeout_ns = MICROSECOND;
	params_from_options(&c->params, o);
	return rules_check(o, &c->params, &err) == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct perftest_ctx run;
	struct error err = { 0 };
	struct words words;

	words_take(&words, &data, &size);
	memset(&run, 0, offsetof(struct perftest_ctx, peer.in));
	said = data;
	said_bytes = size;
	if (size < VERSION_BYTES || !read_command(&run, &words))
		return 0;
	REQUIRE(perftest_output_open(&run.output, &run.options, &run.params, &err) == 0);
	require_explained(perftest_run(&run, &err), &err);
	perftest_output_close(&run.output, &err);
	session_free(run.session);
	return 0;
}
