/* SPDX-License-Identifier: BSD-2-Clause */
/* The test register: it times registering and deregistering one buffer, by size and kind. */
#include "measure/register.h"

#include "host/machine.h"
#include "host/path.h"
#include "host/path_warnings.h"
#include "memory/buffer.h"
#include "result/result.h"
#include "transport/registrar.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { FEWEST_SAMPLES = 3 };

const char *const register_kind_names[] = { "host", "huge", NULL };
const char *const register_pages_names[] = { "touched", "untouched", NULL };
const char *const register_paging_names[] = { "pinned", "on-demand", NULL };

/* On the heap, since a thread that is abandoned keeps it. */
struct register_test {
	struct session *session;
	const struct register_plan *plan;
	const struct observer *observer;
	json_t *result;

	/* The combination that is being measured. */
	uint64_t size_bytes;
	bool huge, untouched, on_demand;

	const struct registrar *registrar;
	void *own;
	struct buffer buffer;
	_Atomic bool stopping;
	_Atomic uint64_t progress;
	struct rdmm_hist *registering, *deregistering;
	uint64_t hist_memory[];
};

static int drop_pages(const struct buffer *buffer, struct error *err)
{
	if (madvise(buffer->base, buffer->bytes, MADV_DONTNEED))
		return fail(err, "unsupported", NULL, "this kernel cannot take such pages back: %m");
	return 0;
}

/* Ordinary pages must not turn into transparent huge ones, which cost far less to register. */
static int get_memory(struct register_test *test, struct error *err)
{
	struct error why = { 0 };
	struct buffer_request request = { test->size_bytes, test->session->node.rails->numa_node,
					  .progress = &test->progress };

	if (buffer_open(&test->buffer, test->huge ? MEMORY_HUGE : MEMORY_HOST, &request, &why))
		return test->huge
			       ? fail(err, "unsupported", NULL, "too few huge pages are free; %s", why.remedy)
			       : fail(err, why.code, "lower --size", "%s", why.message);
	if (!test->huge) {
		madvise(test->buffer.base, test->buffer.bytes, MADV_NOHUGEPAGE);
		if (drop_pages(&test->buffer, err))
			return -1;
	}
	return test->untouched ? 0 : buffer_fill(&test->buffer, NULL, 0, &test->progress, err);
}

static int call_failed(const struct register_test *test, const char *what, int cause, struct error *err)
{
	errno = cause;
	if (cause == EOPNOTSUPP)
		return fail(err, "unsupported", NULL, "%s cannot %s of this kind",
			    test->session->node.rails->device.port.device, what);
	if (machine_blame_memlock(what, test->size_bytes, err))
		return -1;
	return fail(err, "device", NULL, "cannot %s of %s: %m", what, show_bytes(test->size_bytes).text);
}

static int sample(struct register_test *test, struct error *err)
{
	const struct rdmm_clock *clock = &test->session->node.clock;

	if (test->untouched && drop_pages(&test->buffer, err))
		return -1;
	uint64_t began = rdmm_clock_read(clock);
	int cause = test->registrar->reg_mr(test->own, test->buffer.base, test->size_bytes);
	uint64_t registered = rdmm_clock_read(clock);

	if (cause)
		return call_failed(test, "register memory", cause, err);
	cause = test->registrar->dereg_mr(test->own);
	uint64_t deregistered = rdmm_clock_read(clock);

	if (cause)
		return call_failed(test, "deregister memory", cause, err);
	rdmm_hist_add(test->registering, registered - began);
	rdmm_hist_add(test->deregistering, deregistered - registered);
	return 0;
}

static int take_samples(struct register_test *test, struct error *err)
{
	struct amount work = test->plan->work;
	uint64_t began_ns = rdmm_monotonic_ns();

	for (uint64_t taken = 0; !test->stopping && taken < work.count; taken++, test->progress++) {
		if (taken >= FEWEST_SAMPLES && rdmm_monotonic_ns() - began_ns >= work.ns)
			break;
		if (sample(test, err))
			return -1;
	}
	return 0;
}

static int work(void *subject, struct error *err)
{
	struct register_test *test = subject;
	struct node *node = &test->session->node;
	struct device *device = &node->rails->device;

	if (cpu_pin(node->cpus.item[0], err))
		return -1;
	test->registrar = device->transport->registrar ?: &verbs_registrar;
	test->buffer = (struct buffer){ 0 };
	test->own = NULL;
	bool failed = test->registrar->open(device, test->on_demand, &test->own, err) ||
		      get_memory(test, err) || take_samples(test, err);

	buffer_close(&test->buffer);
	test->registrar->close(test->own);
	return failed ? -1 : 0;
}

static uint64_t progress(void *subject)
{
	return ((struct register_test *)subject)->progress;
}

static void stop(void *subject, UNUSED bool at_once)
{
	((struct register_test *)subject)->stopping = true;
}

static void add_row(const struct register_test *test, const char *step, const struct rdmm_hist *hist,
		    uint64_t repeat, const struct error *why, struct error *err)
{
	json_t *params = json_pack("{ss* ss* ss*}", "memory", test->huge ? register_kind_names[1] : NULL,
				   "pages", test->untouched ? register_pages_names[1] : NULL, "paging",
				   test->on_demand ? register_paging_names[1] : NULL);
	json_t *latency = latency_to_json(hist, rdmm_clock_tick_ns(&test->session->node.clock));
	json_t *row = row_new("register", params, repeat);

	object_add(row, "{ss sI sO* so*}", "step", step, "size_bytes", (json_int_t)test->size_bytes,
		   "operations", json_object_get(latency, "count"), "latency_ns", latency);
	if (error_held(why))
		row_set_error(row, why);
	json_array_append_new(json_object_get(test->result, "results"), row);
	test->observer->row(test->observer->context, row, err);
}

/* A combination that is unsupported has its rows, and the sweep goes on. */
static int measure(struct register_test *test, uint64_t repeat, struct error *err)
{
	struct error why = { 0 };

	test->registering = rdmm_hist_init(test->hist_memory, HIST_PRECISION);
	test->deregistering =
		rdmm_hist_init((char *)test->hist_memory + rdmm_hist_bytes(HIST_PRECISION), HIST_PRECISION);
	if (session_run(test->session, (struct task){ "register", test, work, progress, stop }, &why) &&
	    !error_is(&why, "unsupported"))
		error_adopt(err, &why);
	if (test->session->supervisor.abandoned)
		return -1;
	add_row(test, "register", test->registering, repeat, &why, err);
	add_row(test, "deregister", test->deregistering, repeat, &why, err);
	return error_held(err) ? -1 : 0;
}

static int sweep_sizes(struct register_test *test, struct error *err)
{
	for (unsigned i = 0; i < test->plan->sizes.count; i++) {
		test->size_bytes = test->plan->sizes.item[i];
		for (uint64_t repeat = 0; repeat < test->plan->settings.repeat; repeat++)
			if (measure(test, repeat, err))
				return -1;
	}
	return 0;
}

static int sweep(struct register_test *test, struct error *err)
{
	const struct register_plan *plan = test->plan;

	for (unsigned paging = 0; paging < plan->pagings.count; paging++) {
		for (unsigned kind = 0; kind < plan->kinds.count; kind++) {
			for (unsigned pages = 0; pages < plan->pages.count; pages++) {
				test->on_demand = plan->pagings.item[paging];
				test->huge = plan->kinds.item[kind];
				test->untouched = plan->pages.item[pages];
				if (sweep_sizes(test, err))
					return -1;
			}
		}
	}
	return result_check_something_ran(test->result, err);
}

/* The device is the one that a test from this machine to itself would take: the best that opens. */
static int open_device(struct session *s, json_t *result, struct error *err)
{
	struct path_search search = { &s->ours, &s->ours, &s->plan.settings };
	struct error first = { 0 };
	struct path path;

	while (search.failure_count < MAX_PROBES && path_search_next(&search, &path, &first) == 0) {
		struct error why = { 0 };

		node_add_rail(&s->node, &s->plan.settings, &path.near, &path.near, &(struct neighbour){ 0 });
		if (node_open(&s->node, &s->supervisor, &why) == 0) {
			path_search_warn(&search, &path, result);
			node_describe(&s->node, json_array_get(json_object_get(result, "ends"), 0));
			return 0;
		}
		if (s->supervisor.signal || s->supervisor.abandoned)
			return error_adopt(err, &why);
		error_adopt(&first, &why);
		path_search_fail(&search, &path, END_NEAR, why.message);
		if (node_close(&s->node, &s->supervisor, err))
			return -1;
	}
	return error_adopt(err, &first);
}

int register_run(const struct register_plan *plan, const struct observer *observer, json_t *result,
		 bool *must_exit, struct error *err)
{
	struct register_test *test = calloc(1, sizeof *test + 2 * rdmm_hist_bytes(HIST_PRECISION));
	struct session *s = test ? session_new(plan->settings.timeout_ns, err) : NULL;

	json_array_append_new(json_object_get(result, "ends"), machine_to_json());
	if (!s) {
		free(test);
		return fail_memory(err);
	}
	*test = (struct register_test){ s, plan, observer, result };
	s->plan.settings = plan->settings;
	s->with_verbs = !device_provider(plan->settings.device);
	/* With its cache, libfabric would register each buffer only once. */
	setenv("FI_MR_CACHE_MAX_COUNT", "0", 0);
	bool failed = session_take_inventory(s, err) || open_device(s, result, err) || sweep(test, err);

	node_close(&s->node, &s->supervisor, &(struct error){ 0 });
	*must_exit = !session_free(s);
	if (!*must_exit)
		free(test);
	return failed ? -1 : 0; // NOLINT(clang-analyzer-unix.Malloc)
}
