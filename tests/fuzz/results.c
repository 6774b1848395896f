/* SPDX-License-Identifier: BSD-2-Clause */
/* The input is a saved result: ours, or perftest's tables or JSON. It is shown, compared and merged. */
#include "fuzz.h"
#include "report/compare/compare.h"
#include "report/compare/print.h"
#include "report/job/merge.h"
#include "report/read/read.h"

#include <string.h>

static void require_no_regression(json_t *result)
{
	struct sources sources = { json_pack("[ss]", "old", "new"),
				   json_pack("[Oo]", result, json_deep_copy(result)) };
	json_t *usual_figures = json_object();
	json_t *comparison =
		compare(&sources, &(struct criteria){ 5, 75, usual_figures, &(struct texts){ 0 } },
			&(struct error){ 0 });
	size_t length;
	char *text;
	FILE *out = open_memstream(&text, &length);

	REQUIRE(json_array_size(json_object_get(comparison, "findings")) == 0);
	comparison_print(out, comparison, false);
	comparison_print(out, comparison, true);
	fclose(out);
	REQUIRE(is_plain(text, "\n"));
	free(text);
	json_decref(comparison);
	json_decref(usual_figures);
	sources_free(&sources);
}

/* A rank's trace is merged with copies of it, which claim the same addresses. */
static void require_harmless_job(json_t *result)
{
	struct sources sources = { json_array(), json_pack("[Ooo]", result, json_deep_copy(result),
							   json_deep_copy(result)) };

	for (size_t i = 1; i < json_array_size(sources.results); i++)
		json_object_set_new(json_object_get(json_array_get(sources.results, i), "trace"), "rank",
				    json_integer((json_int_t)i));
	job_merge(&sources);
	if (json_array_size(sources.results) == 1)
		require_harmless(json_array_get(sources.results, 0));
	sources_free(&sources);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = calloc(size + 1, 1);
	struct error err = { 0 };

	REQUIRE(text);
	json_t *result = result_parse("input", memcpy(text, data, size), size, &err);

	free(text);
	require_explained(!result, &err);
	if (result) {
		require_harmless(result);
		require_no_regression(result);
		require_harmless_job(result);
	}
	json_decref(result);
	return 0;
}
