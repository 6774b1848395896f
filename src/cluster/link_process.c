/* SPDX-License-Identifier: BSD-2-Clause */
/* One end of one link: the same client and far end that `lat` and `bw` use. */
#include "cluster/link_process.h"

#include "cluster/cpu_budget.h"
#include "cluster/pass_fds.h"
#include "config/test_config.h"
#include "measure/client.h"
#include "measure/responder.h"
#include "result/matrix.h"
#include "result/result.h"
#include "transport/plugin.h"
#include "util/json.h"

#include <malloc.h>
#include <string.h>
#include <unistd.h>

/* A whole turn waits for its worst link to drain. This still fills 800 Gb/s over a 20 us round trip. */
#define IN_FLIGHT_BYTES (2 * MIB)
#define HEAVY_BYTES MIB
#define HEAP_BLOCK_BYTES (32 * MIB) /* the most that glibc allows */

enum { HEAVY_QUEUES = 4, RETEST_PER_SWEEP_WINDOW = 2 };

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
	json_t *details = json_object();

	if (json_array_size(json_object_get(result, "warnings")))
		json_object_set(details, "warnings", json_object_get(result, "warnings"));
	if (error_held(err))
		json_object_set_new(details, "error", error_to_json(err));
	/* The ranks add up the counters of each run that reached its end. */
	if (error_held(err) && !error_is(err, "nothing_delivered"))
		object_add(details, "{s[O?O?]}", "counters",
			   json_object_get(json_array_get(costs, END_NEAR), "counters"),
			   json_object_get(json_array_get(costs, END_FAR), "counters"));
	if (job->flags & JOB_WANTS_ENDS) {
		json_object_set(details, "ends", json_object_get(result, "ends"));
		json_object_set_new(details, "common",
				    json_pack("{sO* sO* sO* sO*}", "settings",
					      json_object_get(row, "settings"), "basis",
					      json_object_get(row, "basis"), "counted_at",
					      json_object_get(row, "counted_at"), "size_bytes",
					      json_object_get(row, "size_bytes")));
	}
	if (job->flags & JOB_WANTS_ROW)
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

/* A datagram and an atomic operation cannot grow. */
static void make_heavy(struct settings *settings, struct flow *flow)
{
	settings->queues = roundup(MAX(given_or(settings->queues, 1), HEAVY_QUEUES), settings->threads);
	if (!settings_qp(settings)->datagram && !op_is_atomic(flow->op))
		flow->size_bytes = MAX(flow->size_bytes, HEAVY_BYTES);
}

static void limit_depth(struct settings *settings, const struct flow *flow)
{
	uint64_t most = MAX(IN_FLIGHT_BYTES / MAX(flow->size_bytes, 1), 2);

	if (flow->test == TEST_BW && depth_for(settings, flow->size_bytes, UNSET) > most)
		settings->depth = depth_for(settings, flow->size_bytes, most);
}

/* A timed warm-up fills the queue, and then a slow fabric drains it for much longer than that time. */
static void shorten_warmup(struct settings *settings, const struct flow *flow, int best_mbps)
{
	if (!best_mbps || settings->warmup.ns == UNSET)
		return;
	uint64_t bytes = (uint64_t)best_mbps * (settings->warmup.ns / MICROSECOND) / 8;
	uint64_t count = MAX(howmany(bytes, MAX(flow->size_bytes, 1)), 2);

	if (count < depth_for(settings, flow->size_bytes, UNSET))
		settings->warmup = (struct amount){ count, UNSET };
}

static void plan_link(struct plan *plan, const struct cluster_request *request, const struct link_job *job)
{
	const struct flow *flow = &request->flows[job->flow];
	struct settings *settings = &plan->settings;

	*plan = (struct plan){ cluster_settings(request, flow->test), 1, .flows = { *flow } };
	settings->device = unless_empty(job->device);
	settings->peer_device = unless_empty(job->peer_device);
	settings->interface = unless_empty(job->interface);
	settings->events |= job->flags & JOB_SLEEPS;
	settings->yields = job->flags & JOB_YIELDS;
	settings->gated = true;
	/* A retest looks at the ports again, and has its whole window. */
	settings->keeps_open = !(job->flags & JOB_RETEST);
	settings->settles &= !(job->flags & JOB_RETEST);
	if (settings->settles)
		settings->time_ns /= RETEST_PER_SWEEP_WINDOW;
	if (settings->memory.count > 1)
		settings->memory = (struct list){ 1, { settings->memory.item[job->rail] } };
	if (job->flow_label)
		settings->flow_labels = (struct list){ 1, { job->flow_label } };
	settings->cpus = settings->peer_cpus =
		cpu_share_of_list(&settings->cpus, job->cpu_share, job->cpu_shares);
	if (job->flags & JOB_HEAVY)
		make_heavy(settings, plan->flows);
	limit_depth(settings, plan->flows);
	if (request->settings.warmup.ns == UNSET)
		shorten_warmup(settings, plan->flows, job->best_mbps);
}

/* With --bidir, of the direction that the link stands for. */
static double figure_of(const json_t *row, enum test test)
{
	const json_t *direction = json_array_get(json_object_get(row, "directions"), 0);

	if (test == TEST_LAT)
		return number_at(json_object_get(row, "latency_ns"), "p50");
	return number_at(direction ?: row, "gbps");
}

static json_t *measure(const struct cluster_request *request, const struct link_job *job, int control_fd)
{
	struct destination far = { unless_empty(job->peer_address), .reached_name = job->peer_name,
				   .reached_fd = control_fd };
	static struct plan plan;
	json_auto_t *result = result_new("cluster", (char *[]){ NULL });
	struct error err = { 0 };
	bool must_exit = false;

	plan_link(&plan, request, job);
	client_run(&plan, &far,
		   &(struct observer){ ignore_row, .wants_serials = job->flags & JOB_WANTS_ENDS }, result,
		   &must_exit, &err);
	json_t *row = json_array_get(json_object_get(result, "results"), 0);
	double cell = figure_of(row, plan.flows->test);

	/* A link that failed outright did not do so for want of CPU time. */
	bool starved = !error_held(&err) && figure_is_starved(row);

	if (cell <= 0)
		error_set(&err, "nothing_delivered", "raise --time",
			  "nothing was delivered in the measured time");
	return json_pack("{ss sb sf sf sb so}", "type", "report", "stays", !error_held(&err) && !must_exit,
			 "cell", error_held(&err) ? CELL_FAILED : cell, "seconds", number_at(row, "seconds"),
			 "starved", starved, "details", details_of(result, row, job, &err));
}

static json_t *answer(const struct link_job *job, int control_fd)
{
	struct channel channel;

	channel_open(&channel, control_fd, control_fd, MESSAGE_BYTES);
	int rc = respond(&channel, NULL, job->peer_name, NULL, &(struct error){ 0 });

	return json_pack("{ss sb}", "type", "report", "stays", !rc);
}

/* Returns whether it can take another. */
static bool run_job(const struct cluster_request *request, const struct link_job *job, const int *fds)
{
	if (!request->settings.cpus.count)
		cpu_share_take(job->cpu_share, job->cpu_shares);
	json_auto_t *report = job->flags & JOB_DIALS ? measure(request, job, fds[LINK_CONTROL])
						     : answer(job, fds[LINK_CONTROL]);
	char *text = memory_or_exit(json_dumps(report, JSON_COMPACT | RESULT_JSON_FLAGS));
	bool sent = dprintf(fds[LINK_REPORT], "%s\n", text) > 0;

	free(text);
	close(fds[LINK_REPORT]);
	return sent && flag_at(report, "stays");
}

/* Providers take megabytes for each endpoint, and faulting those in is most of what a link costs to set up.
 */
static void keep_freed_memory(void)
{
	mallopt(M_ARENA_MAX, 1);
	mallopt(M_MMAP_THRESHOLD, HEAP_BLOCK_BYTES);
	mallopt(M_TRIM_THRESHOLD, GIB);
}

/* libfabric reads its variables once. */
static void prepare_for_every_flow(const struct cluster_request *request)
{
	static struct plan plan;

	plan.flow_count = request->flow_count;
	memcpy(plan.flows, request->flows, sizeof plan.flows);
	ofi_prepare(&plan);
}

void link_process_run(const struct cluster_request *request, int fd)
{
	struct link_job job;
	int fds[LINK_FDS];

	keep_freed_memory();
	prepare_for_every_flow(request);
	while (fds_receive(fd, &job, sizeof job, fds) == LINK_FDS && run_job(request, &job, fds))
		continue;
	_exit(0);
}
