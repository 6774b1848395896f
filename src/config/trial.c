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

static int check_connect(const struct trial *trial, const struct settings *settings, struct error *err)
{
	if (settings->threads > trial->connect.count)
		return fail(err, "usage", NULL, "--threads is more than --count %" PRIu64,
			    trial->connect.count);
	return 0;
}

static struct demand connect_demand(const struct trial *trial)
{
	return (struct demand){ trial->connect.count, trial->connect.count * CONNECTION_BYTES };
}

static const struct option_row no_options[] = { { 0 } };

static struct demand doctor_demand(const struct trial *trial)
{
	(void)trial;
	return (struct demand){ 1, CONNECTION_BYTES };
}

static const struct {
	const struct option_row *options;
	int (*check)(const struct trial *trial, const struct settings *settings, struct error *err);
	struct demand (*demand)(const struct trial *trial);
} kinds[] = {
	[TRIAL_CONNECT] = { connect_options, check_connect, connect_demand },
	[TRIAL_DOCTOR] = { no_options, NULL, doctor_demand },
};

struct demand trial_demand(const struct trial *trial)
{
	return kinds[trial->kind].demand(trial);
}

int trial_check(const struct trial *trial, const struct settings *settings, struct error *err)
{
	return kinds[trial->kind].check ? kinds[trial->kind].check(trial, settings, err) : 0;
}

json_t *trial_for_peer(const struct trial *trial)
{
	json_t *settings = json_object();

	for_each_option(option, kinds[trial->kind].options)
		if (!option_is_default(option, trial))
			json_object_set_new(settings, option->name, option_to_json(option, trial));
	return json_pack("{ss so}", "test", trial_names[trial->kind], "settings", settings);
}

int trial_from_peer(struct trial *trial, enum trial_kind kind, json_t *settings, struct error *err)
{
	const char *name;
	json_t *value;

	trial->kind = kind;
	options_preset(kinds[kind].options, trial);
	json_object_foreach(settings, name, value) {
		const struct option_row *option = option_find(kinds[kind].options, name);

		if (!option)
			return fail(err, "refused", "upgrade the server",
				    "this server's %s has no setting '%.40s'", trial_names[kind], name);
		if (option_set_json(option, trial, value, err))
			return -1;
	}
	return 0;
}
