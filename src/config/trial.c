/* SPDX-License-Identifier: BSD-2-Clause */
/* The kinds of trial, and how one travels. */
#include "config/trial.h"

#include <inttypes.h>

const char *const trial_names[] = { "connect", "doctor", NULL };

#define CONNECTION_BYTES (64 * KIB) /* an upper bound, with what the library and the kernel keep */
#define AT(field) .offset = offsetof(struct trial, field)

static const struct option_row connect_options[] = {
	{ "method", OPTION_WORD, AT(connect.method), .words = method_names, .preset = "auto" },
	{ "count", OPTION_NUMBER, AT(connect.count), .min = 1, .max = MAX_QUEUES, .preset = "100" },
	{ "depth", OPTION_NUMBER, AT(connect.depth), .min = 1, .max = MAX_QUEUES, .preset = "1" },
	{ 0 },
};

static const struct option_row no_options[] = { { 0 } };
static const struct option_row *const options[] = {
	[TRIAL_CONNECT] = connect_options, [TRIAL_DOCTOR] = no_options
};

struct demand trial_demand(const struct trial *trial)
{
	uint64_t connections = trial->kind == TRIAL_CONNECT ? trial->connect.count : 1;

	return (struct demand){ connections, connections * CONNECTION_BYTES };
}

int trial_check(const struct trial *trial, const struct settings *settings, struct error *err)
{
	if (trial->kind == TRIAL_CONNECT && settings->threads > trial->connect.count)
		return fail(err, "usage", NULL, "--threads is more than --count %" PRIu64,
			    trial->connect.count);
	return 0;
}

json_t *trial_for_peer(const struct trial *trial)
{
	json_t *settings = json_object();

	for_each_option(option, options[trial->kind])
		if (!option_is_default(option, trial))
			json_object_set_new(settings, option->name, option_to_json(option, trial));
	return json_pack("{ss so}", "test", trial_names[trial->kind], "settings", settings);
}

int trial_from_peer(struct trial *trial, enum trial_kind kind, json_t *settings, struct error *err)
{
	const char *name;
	json_t *value;

	trial->kind = kind;
	options_preset(options[kind], trial);
	json_object_foreach(settings, name, value) {
		const struct option_row *option = option_find(options[kind], name);

		if (!option)
			return fail(err, "refused", "upgrade the server",
				    "this server's %s has no setting '%.40s'", trial_names[kind], name);
		if (option_set_json(option, trial, value, err))
			return -1;
	}
	return 0;
}
