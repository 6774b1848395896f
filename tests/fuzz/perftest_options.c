/* SPDX-License-Identifier: BSD-2-Clause */
/* The input's first line is a compatible command, with its options. The rest is its payload file. */
#include "compat/perftest/output.h"
#include "compat/perftest/wire.h"
#include "fuzz.h"

#include <getopt.h>

static void require_params_travel(const struct perftest_params *params)
{
	struct block block = { *params, .extended = true };
	uint8_t sent[BLOCK_BYTES], back[BLOCK_BYTES];
	struct error err = { 0 };

	block_encode(&block, sent);
	REQUIRE(block_decode(&block, sent, &err) == 0);
	block_encode(&block, back);
	REQUIRE(block_compare(sent, back, true, &err) == 0);
}

static int check(struct options *options, struct error *err)
{
	struct settings settings;
	struct perftest_params params;
	struct perftest_output output;

	params_from_options(&params, options);
	if (rules_check(options, &params, err))
		return -1;
	require_params_travel(&params);
	rules_fill_settings(&settings, options, &params);
	rules_fit_size(&settings, options, params.size_bytes);
	int rc = perftest_output_open(&output, options, &params, err)
			 ?: rules_choose_limiter(&settings, options, LINK_IB, err);

	perftest_output_close(&output, err);
	return rc;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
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
	require_explained(rc ?: check(&options, &err), &err);
	free((void *)options.settings.payload);
	return 0;
}
