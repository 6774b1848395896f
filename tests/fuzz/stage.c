/* SPDX-License-Identifier: BSD-2-Clause */
/* A host, a device and a supervisor that do no work. */
#include "stage.h"

#include "host/checkup.h"
#include "host/clockcheck.h"
#include "host/machine.h"
#include "measure/connect/bench.h"
#include "util/text.h"

#include <unistd.h>

const struct limits stage_limits = { 64 * MIB, 64, 3600 * SECOND, 10 * SECOND };

int stage_peer(const uint8_t *data, size_t size)
{
	static int fds[2];

	if (fds[1])
		close(fds[1]);
	REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds) == 0);
	REQUIRE(write(fds[1], data, size) == (ssize_t)size && shutdown(fds[1], SHUT_WR) == 0);
	return fds[0];
}

REPLACE(supervisor_open);
REPLACE(supervise);
REPLACE(supervisor_poll);
REPLACE(inventory_take);
REPLACE(machine_to_json);
REPLACE(checkup_run);
REPLACE(cpu_pin);
REPLACE(ofi_load);
REPLACE(cm_probe);
REPLACE(rail_open);
REPLACE(side_task);

/* Signals are left to the fuzzer. */
int IN_PLACE_OF(supervisor_open)(struct supervisor *supervisor, uint64_t timeout_ns, struct error *err)
{
	(void)err;
	*supervisor = (struct supervisor){ timeout_ns, .step = "start", .signal_fd = -1, .done_fd = -1 };
	return 0;
}

int IN_PLACE_OF(supervise)(struct supervisor *supervisor, const struct task *task, struct error *err)
{
	supervisor->step = task->step;
	return task->follows ? 0 : task->work(task->subject, err);
}

int IN_PLACE_OF(supervisor_poll)(struct supervisor *supervisor, int fd, short events, uint64_t until_ns,
				 struct error *err)
{
	(void)supervisor, (void)events, (void)until_ns, (void)err;
	return fd >= 0;
}

void IN_PLACE_OF(inventory_take)(struct inventory *inventory, const struct settings *settings,
				 bool with_verbs)
{
	static const struct port ports[] = {
		{ "", "active", "eth0", LINK_IP },
		{ "ib0", "active", "", LINK_IB, 1, 4096, 1, .gbps = 400 },
		{ "roce0", "active", "eth0", LINK_ROCE_V2, 1, 1024, .gid_index = 1, .gbps = 100 },
	};

	(void)settings;
	TEXT_COPY(inventory->host, "near");
	TEXT_COPY(inventory->machine, "this");
	for (size_t i = 0; i < (with_verbs ? ARRAY_SIZE(ports) : 1); i++) {
		struct port *port = inventory_add(inventory, &ports[i]);

		ip_parse(port->link == LINK_IB ? "fe80::1" : "192.0.2.1", &port->gid);
		port->address = port->link == LINK_IB ? in6addr_any : port->gid;
	}
}

json_t *IN_PLACE_OF(machine_to_json)(void)
{
	return json_pack("{ss}", "host", "near");
}

int IN_PLACE_OF(checkup_run)(struct checks *checks, const struct inventory *inventory,
			     const struct settings *settings, bool with_verbs, struct error *err)
{
	(void)inventory, (void)settings, (void)with_verbs, (void)err;
	checks->items[checks->count++] = (struct check){ "port", "ib0", 1, { .message = "it is active" } };
	return 0;
}

int IN_PLACE_OF(cpu_pin)(uint64_t cpu, struct error *err)
{
	(void)cpu, (void)err;
	return 0;
}

int IN_PLACE_OF(cm_probe)(struct error *err)
{
	(void)err;
	return 0;
}

static int open_ctx(struct conn_ctx *ctx)
{
	for (enum step step = 0; step < STEP_COUNT; step++)
		if (step != STEP_TOTAL)
			conn_steps_add(&ctx->sequence, step, false);
	return 0;
}

static const char *take(struct connection *connection, enum step step)
{
	(void)connection, (void)step;
	return NULL;
}

static int listen_for_nothing(struct conn_ctx *ctx, int wait_ms)
{
	(void)ctx, (void)wait_ms;
	return 0;
}

static void release(struct connection *connection)
{
	(void)connection;
}

static void close_ctx(struct conn_ctx *ctx)
{
	(void)ctx;
}

static const struct connector connector = {
	sizeof(struct conn_ctx),	   sizeof(struct connection), .open = open_ctx,	  .start_step = take,
	.wait_events = listen_for_nothing, .release = release,	      .close = close_ctx,
};
extern REPLACE(cm_connector) __attribute__((alias("connector")));
extern REPLACE(manual_connector) __attribute__((alias("connector")));

static void describe_device(const struct device *device, struct device_facts *facts)
{
	facts->rdma = true;
	facts->line_gbps = device->port.gbps;
}

static void explain(struct device *device, char *text, size_t room)
{
	port_describe(&device->peer, text, room);
}

static void close_device(struct device *device)
{
	(void)device;
}

static void report(const struct worker *worker, struct effective_settings *settings)
{
	(void)worker, (void)settings;
}

static const struct transport transport = {
	.worker_bytes = sizeof(struct worker),
	.queue_bytes = sizeof(struct queue),
	.describe_device = describe_device,
	.explain = explain,
	.close_device = close_device,
	.report = report,
	.connector = &connector,
};

const struct transport *IN_PLACE_OF(ofi_load)(struct error *err)
{
	(void)err;
	return &transport;
}

int IN_PLACE_OF(rail_open)(struct rail *rail, struct error *err)
{
	static const struct dev_caps caps = { .max_message_bytes = GIB,
					      .datagram_bytes = 1024,
					      .max_queues = 1024,
					      .max_depth = 16384,
					      .max_completions = 1 << 20,
					      .max_shared_receives = 16384,
					      .max_entries = 4,
					      .atomics = true,
					      .immediates = true,
					      .unreliable_types = true,
					      .acknowledges = true };

	(void)err;
	rail->device.transport = &transport;
	rail->device.caps = caps;
	return 0;
}

static int pretend(void *subject, struct error *err)
{
	struct test_side *side = subject;

	(void)err;
	if (side->step != SIDE_RUN)
		return 0;
	for (struct worker_thread *thread = side->threads; thread < side->threads + side->thread_count;
	     thread++) {
		thread->worker->stamp_every = 1;
		thread->worker->slowest =
			thread->worker->slowest ?: calloc(1, sizeof *thread->worker->slowest);
		thread->window = (struct window){
			.opened_ticks = 1, .closed_ticks = 1000, .sent = 5, .received = 5, .whole = true
		};
	}
	if (side->hist)
		rdmm_hist_add(side->hist, 1000);
	side->usage.measured = true;
	return 0;
}

static void stop(void *subject, bool at_once)
{
	(void)subject, (void)at_once;
}

struct task IN_PLACE_OF(side_task)(struct test_side *side, enum side_step step)
{
	side->step = step;
	side->sampler.takes_rest = false;
	return (struct task){ "step", side, pretend, .stop = stop };
}
