/* SPDX-License-Identifier: BSD-2-Clause */
/* The input's first line is a compatible command, with its options. The rest is its payload file. */
#include "compat/perftest/output.h"
#include "fuzz.h"

#include <getopt.h>

static void require_terms_travel(const struct terms *terms)
{
	json_t *json = terms_to_json(terms);
	struct error err = { 0 };
	struct terms theirs;

	REQUIRE(terms_from_json(&theirs, json, &err) == 0 && terms_settle(&theirs, terms, false, &err) == 0);
	json_decref(json);
}

static int check(struct options *options, struct extras *extras, struct error *err)
{
	struct settings settings;
	struct terms terms;
	struct sheet sheet;

	terms_from_options(&terms, options);
	if (rules_check(options, &terms, extras, err))
		return -1;
	require_terms_travel(&terms);
	rules_fill_settings(&settings, options, &terms, extras);
	rules_fit_size(&settings, options, extras, terms.size_bytes);
	int rc = sheet_open(&sheet, options, &terms, extras, err)
			 ?: rules_choose_limiter(&settings, options, extras, LINK_IB, err);

	sheet_close(&sheet, err);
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
