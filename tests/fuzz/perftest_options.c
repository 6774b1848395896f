/* SPDX-License-Identifier: BSD-2-Clause */
/* The input's first line is a compatible command, with its options. The rest is its payload file. */
#include "compat/perftest/output.h"
#include "fuzz.h"

#include <getopt.h>

static void require_params_travel(const struct perftest_params *params)
{
	json_t *json = params_to_json(params);
	struct error err = { 0 };
	struct perftest_params theirs;

	REQUIRE(params_from_json(&theirs, json, &err) == 0 &&
		params_settle(&theirs, params, false, &err) == 0);
	json_decref(json);
}

static int check(struct options *options, struct extras *extras, struct error *err)
{
	struct settings settings;
	struct perftest_params params;
	struct perftest_output output;

	params_from_options(&params, options);
	if (rules_check(options, &params, extras, err))
		return -1;
	require_params_travel(&params);
	rules_fill_settings(&settings, options, &params, extras);
	rules_fit_size(&settings, options, extras, params.size_bytes);
	int rc = perftest_output_open(&output, options, &params, extras, err)
			 ?: rules_choose_limiter(&settings, options, extras, LINK_IB, err);

	perftest_output_close(&output, err);
	return rc;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct extras extras = { 0 };
	struct error err = { 0 };
	struct options options;
	struct words words;

	words_take(&words, &data, &size);
	const struct tool *tool = tool_find(words.word[0]);

	if (!tool)
		return 0;
	optind = 0;
	int rc = options_parse(&options, tool, words.count, words.word, &err);

	/* No input may name a file. */
	options.json = false;
	options.payload_path = options.payload_path ? file_holding(data, size) : NULL;
	require_explained(rc ?: check(&options, &extras, &err), &err);
	free(extras.payload);
	return 0;
}
