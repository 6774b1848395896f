/* SPDX-License-Identifier: BSD-2-Clause */
/* The input is a fabric's description and, after a form feed, its routes. All that can be done with it is
 * done. */
#include "fabric/inspect.h"
#include "fabric/read/read.h"
#include "fabric/revise.h"
#include "fuzz.h"
#include "result/result.h"
#include "util/fatal.h"

#include <string.h>

enum { MOST_ENDS = 32 };

static int read_part(struct topology *t, typeof(topology_read_stream) *read_stream, const void *data,
		     size_t size)
{
	FILE *in = fopen(file_holding(data, size), "re");
	struct error err = { 0 };

	REQUIRE(in);
	int rc = read_stream(t, in, "input", &err);

	fclose(in);
	require_explained(rc, &err);
	return rc;
}

/* Which links are bad goes by the input's size. */
static void cover_and_locate(json_t *result, const struct topology *t, size_t size)
{
	json_t *ends = json_object_get(result, "ends");
	struct fabric fabric;
	struct cover cover;

	for (uint32_t i = 0; i < MIN(t->adapter_count, MOST_ENDS); i++)
		json_array_append_new(ends, json_pack("{ss ss si}", "host", t->adapters[i].host, "device",
						      t->adapters[i].device, "rail", 0));
	fabric_join(&fabric, t, ends);
	cover_plan(&cover, &fabric);
	cover_to_result(result, &fabric, &cover);
	struct measured_link *links = new_array(cover.count, struct measured_link);

	for (uint32_t i = 0; i < cover.count; i++)
		links[i] = (struct measured_link){ cover.links[i].from, cover.links[i].to,
						   (float)(pair_hash(i, (uint32_t)size) % 3) / 2,
						   .alone = true };
	locate_links(result, &fabric, links, cover.count, 0.8F, "probes");
	free(links);
	cover_close(&cover);
	fabric_close(&fabric);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const uint8_t *routes = size ? memchr(data, '\f', size) : NULL;
	size_t first = routes ? (size_t)(routes - data) : size;
	struct topology topology = { 0 };

	if (!read_part(&topology, topology_read_stream, data, first) &&
	    (!routes || !read_part(&topology, routes_read_stream, routes + 1, size - first - 1))) {
		json_auto_t *result = result_new("topology", (char *[]){ NULL });

		json_array_append_new(json_object_get(result, "results"),
				      row_new("topology", json_object(), 0));
		topology_inspect(result, &topology);
		cover_and_locate(result, &topology, size);
		require_harmless(result);
	}
	topology_close(&topology);
	return 0;
}
