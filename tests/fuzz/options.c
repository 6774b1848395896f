/* SPDX-License-Identifier: BSD-2-Clause */
/* The input is a command line of rdmameter's. A plan that it makes must reach a far end unchanged. */
#include "cli/command.h"
#include "config/test_config.h"
#include "control/dial.h"
#include "control/listen.h"
#include "fuzz.h"
#include "util/text.h"

#include <string.h>

static struct plan plan;

static void require_plan_travels(void)
{
	static struct plan theirs;
	json_t *sent = plan_for_peer(&plan);
	struct error err = { 0 };

	REQUIRE(plan_from_peer(&theirs, sent, &err) == 0);
	json_t *kept = plan_for_peer(&theirs);

	REQUIRE(json_equal(json_object_get(sent, "flows"), json_object_get(kept, "flows")));
	json_decref(sent);
	json_decref(kept);
	json_decref(settings_params(&plan.settings));
	for (unsigned i = 0; i < plan.flow_count; i++)
		REQUIRE(config_memory_bytes(&theirs.settings, &theirs.flows[i]) >= plan.flows[i].size_bytes);
}

static int make_plan(char **argv, struct error *err)
{
	static const struct option_row allow_options[] = { { "allow", OPTION_TEXTS }, { 0 } },
				       none[] = { { 0 } };
	bool connects = strcmp(argv[1], "connect") == 0;
	int test = text_find(test_names, argv[1]);
	struct settings *s = &plan.settings;
	struct destination destination;
	struct conn_lists lists;
	struct texts hosts, allow;
	struct allowed allowed;
	const struct option_group groups[] = {
		{ NULL, connects ? connect_list_options : none, &lists },
		{ NULL, test >= 0 ? work_options : none, s },
		{ NULL, test >= 0 ? workload_options : none, s },
		{ NULL, test == TEST_LAT ? latency_options : none, s },
		{ NULL, test == TEST_BW ? bandwidth_options : none, s },
		{ NULL, length_options, s },
		{ NULL, timeout_options, s },
		{ NULL, path_options, s },
		{ NULL, queue_options, s },
		{ NULL, placement_options, s },
		{ NULL, clock_options, s },
		{ NULL, destination_options, &destination },
		{ NULL, allow_options, &allow },
		{ 0 },
	};

	plan.flow_count = plan.trial_count = 0;
	settings_preset(s);
	if (command_parse(&(struct command){ "fuzz" }, argv, groups, &hosts, 1, err))
		return -1;
	destination.host = hosts.count ? hosts.item[0] : NULL;
	if (destination_check(&destination, err) || allowed_parse(&allowed, &allow, err))
		return -1;
	return connects	  ? plan_connect(&plan, &lists, err)
	       : test < 0 ? plan_survey(&plan, err)
			  : plan_sweep(&plan, test, err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct error err = { 0 };
	struct words words;

	words_take(&words, &data, &size);
	/* Help ends the process. */
	for (int i = 0; i < words.count; i++)
		if (words.count < 2 || strcasecmp(words.word[i], "--help") == 0 ||
		    strcmp(words.word[i], "-h") == 0)
			return 0;
	require_explained(make_plan(words.word, &err), &err);
	if (!error_held(&err))
		require_plan_travels();
	return 0;
}
