/* SPDX-License-Identifier: BSD-2-Clause */
/* One end of one link: the same client and far end that `lat` and `bw` use. */
#include "cluster/link_process.h"

#include "config/test_config.h"
#include "measure/client.h"
#include "measure/responder.h"
#include "result/matrix.h"
#include "result/result.h"
#include "util/json.h"

#include <unistd.h>

/* A whole turn waits for its worst link to drain. This still fills 800 Gb/s over a 20 us round trip. */
#define IN_FLIGHT_BYTES (2 * MIB)

static int ignore_row(UNUSED void *context, UNUSED const json_t *row, UNUSED struct error *err)
{
	return 0;
}

static const char *unless_empty(const char *text)
{
	return *text ? text : NULL;
}

static json_t *details_of(json_t *result, json_t *row, const struct link_job *job, const struct error *err)
{
	const json_t *costs = json_object_get(row, "ends");
	json_t *details = json_pack("{sO s[O?O?]}", "warnings", json_object_get(result, "warnings"),
				    "counters", json_object_get(json_array_get(costs, END_NEAR), "counters"),
				    json_object_get(json_array_get(costs, END_FAR), "counters"));

	if (error_held(err))
		json_object_set_new(details, "error", error_to_json(err));
	if (job->wants_ends) {
		json_object_set(details, "ends", json_object_get(result, "ends"));
		json_object_set_new(details, "common",
				    json_pack("{sO* sO* sO* sO*}", "settings",
					      json_object_get(row, "settings"), "basis",
					      json_object_get(row, "basis"), "counted_at",
					      json_object_get(row, "counted_at"), "size_bytes",
					      json_object_get(row, "size_bytes")));
	}
	if (job->wants_rows)
		json_object_set(details, "row", row);
	return details;
}

/* A link's latency is its median, which time that was lost in a few long samples does not move. */
static bool figure_is_starved(const json_t *row)
{
	const double tolerance = 0.1;
	const json_t *latency = json_object_get(row, "latency_ns"), *ends = json_object_get(row, "ends");
	double mean = number_at(latency, "mean"), median = number_at(latency, "p50");
	double lost_seconds = number_at(json_array_get(ends, END_NEAR), "off_cpu_seconds") +
			      number_at(json_array_get(ends, END_FAR), "off_cpu_seconds");

	if (!flag_at(row, "starved"))
		return false;
	return !latency ||
	       mean * lost_seconds / number_at(row, "seconds") - (mean - median) > tolerance * median;
}

static json_t *measure(const struct cluster_request *request, const struct link_job *job, int control_fd)
{
	const struct flow *flow = &request->flows[job->flow];
	struct destination far = { unless_empty(job->peer_address), .reached_name = job->peer_name,
				   .reached_fd = control_fd };
	static struct plan plan;
	json_t *result = result_new("cluster", (char *[]){ NULL });
	struct error err = { 0 };

	plan = (struct plan){ cluster_settings(request, flow->test), 1, .flows = { *flow } };
	plan.settings.device = unless_empty(job->rail.device);
	plan.settings.peer_device = unless_empty(job->peer_device);
	plan.settings.interface = unless_empty(job->rail.interface);
	plan.settings.events |= job->sleeps;
	uint64_t most = MAX(IN_FLIGHT_BYTES / flow->size_bytes, 2);

	if (flow->test == TEST_BW && depth_for(&plan.settings, flow->size_bytes, UNSET) > most)
		plan.settings.depth = depth_for(&plan.settings, flow->size_bytes, most);
	client_run(&plan, &far, &(struct observer){ ignore_row }, result, &(bool){ false }, &err);
	json_t *row = json_array_get(json_object_get(result, "results"), 0);
	double cell = flow->test == TEST_BW ? number_at(row, "gbps")
					    : number_at(json_object_get(row, "latency_ns"), "p50");

	/* A link that failed outright did not do so for want of CPU time. */
	bool starved = !error_held(&err) && figure_is_starved(row);

	if (cell <= 0)
		error_set(&err, "nothing_delivered", "raise --time",
			  "nothing was delivered in the measured time");
	return json_pack("{ss sf sf sb so}", "type", "report", "cell", error_held(&err) ? CELL_FAILED : cell,
			 "seconds", number_at(row, "seconds"), "starved", starved, "details",
			 details_of(result, row, job, &err));
}

void link_process_run(const struct cluster_request *request, const struct link_job *job, int control_fd,
		      int report_fd)
{
	struct channel channel;
	json_t *report;

	if (job->dials) {
		report = measure(request, job, control_fd);
	} else {
		channel_open(&channel, control_fd, control_fd, MESSAGE_BYTES);
		respond(&channel, NULL, job->peer_name, NULL, &(struct error){ 0 });
		report = json_pack("{ss}", "type", "report");
	}
	_exit(dprintf(report_fd, "%s\n", json_dumps(report, JSON_COMPACT | RESULT_JSON_FLAGS) ?: "") < 0);
}
