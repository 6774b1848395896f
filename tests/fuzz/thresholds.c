/* SPDX-License-Identifier: BSD-2-Clause */
/* Each line of the input is a threshold of --expect. They judge a small result. */
#include "fuzz.h"
#include "report/expect.h"
#include "report/read/read.h"
#include "report/threshold.h"

#include <math.h>
#include <string.h>

static const char judged[] =
	"{\"schema\": 1, \"tool\": {\"name\": \"rdmameter\", \"version\": \"0.1.0\"},"
	" \"ends\": [{\"host\": \"a\", \"line_gbps\": 400}, {\"host\": \"b\", \"line_gbps\": "
	"200}],"
	" \"results\": [{\"test\": \"bw\", \"op\": \"write\", \"size_bytes\": 65536, \"params\": "
	"{\"queues\": 4},"
	" \"status\": \"ok\", \"gbps\": 190.5, \"mpps\": 0.36, \"lost\": 0},"
	" {\"test\": \"lat\", \"op\": \"read\", \"size_bytes\": 8, \"params\": {}, \"status\": \"ok\","
	" \"latency_ns\": {\"count\": 9, \"min\": 1990, \"p50\": 2030, \"p99\": 2110, \"max\": 13070}},"
	" {\"test\": \"connect\", \"step\": \"total\", \"params\": {}, \"status\": \"failed\", \"failed\": "
	"2}]}";

static void judge(const struct texts *thresholds)
{
	struct error err = { 0 };
	json_t *result = result_parse("judged", judged, strlen(judged), &err),
	       *results = json_pack("[o]", result);

	REQUIRE(results);
	require_explained(expect_judge(thresholds, results, &err), &err);
	require_harmless(result);
	json_decref(results);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size), *rest = text, *line;
	struct texts good = { 0 };

	while (good.count < ARRAY_SIZE(good.item) && (line = strsep(&rest, "\n"))) {
		struct threshold threshold;
		struct error err = { 0 };

		require_explained(threshold_parse(&threshold, line, &err), &err);
		if (error_held(&err))
			continue;
		REQUIRE(isfinite(threshold.limit) && threshold.relation && is_plain(threshold.text, ""));
		good.item[good.count++] = line;
	}
	if (good.count)
		judge(&good);
	free(text);
	return 0;
}
