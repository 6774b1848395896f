/* SPDX-License-Identifier: BSD-2-Clause */
/* The trial connect: what the two ends tell each other between the phases of a benchmark. */
#include "host/path.h"
#include "host/process.h"
#include "measure/connect/bench.h"
#include "measure/trial.h"
#include "result/result.h"
#include "util/text.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

enum { RESOLVE_MS = 2000, RESOLVE_RETRIES = 2 };

/* On the heap, since a thread that is abandoned keeps the device. */
struct meeting {
	struct session *session;
	const struct connecting *batch;
	struct device device;
	struct conn_bench *bench;
	struct error unsupported, passed_over; /* why this method cannot run; why the one before could not */
	bool opened;
	double resident_bytes; /* that the connections took */
	json_t *theirs;	       /* the far end's last message */
};

static double fraction_done(void *subject)
{
	const struct meeting *m = subject;

	return m->opened ? (double)conn_bench_finished(m->bench) / (double)m->batch->count : -1;
}

static int take_phase(struct meeting *m, enum conn_bench_phase phase, enum step last, struct error *err)
{
	struct task task = conn_bench_task(m->bench, phase, last);

	return supervise(&m->session->supervisor, &task, err);
}

static int swap(struct meeting *m, const char *type, json_t *body, const char *step, struct error *err)
{
	json_decref(m->theirs);
	m->theirs = session_swap(m->session, type, body, step, err);
	return m->theirs ? 0 : -1;
}

static json_t *write_addresses(const struct conn_bench *bench)
{
	json_t *ctxs = json_array();

	for (unsigned i = 0; i < bench->params.threads; i++)
		json_array_append_new(ctxs, address_queues_to_json(conn_bench_ctx(bench, i)->ours));
	return json_pack("{so sI}", "threads", ctxs, "token", (json_int_t)bench->params.token);
}

static int read_addresses(struct meeting *m, struct error *err)
{
	const json_t *ctxs = json_object_get(m->theirs, "threads");

	if (m->bench->params.dials)
		m->bench->params.token = (uint32_t)json_integer_value(json_object_get(m->theirs, "token"));
	for (unsigned i = 0; i < m->bench->params.threads; i++)
		if (address_queues_from_json(conn_bench_ctx(m->bench, i)->theirs, json_array_get(ctxs, i),
					     err))
			return -1;
	return 0;
}

static struct conn_params make_params(struct meeting *m, enum method method)
{
	const struct session *s = m->session;
	const struct port *port = &m->device.port;
	struct conn_params params = {
		.method = method,
		.dials = s->role.dials,
		.count = m->batch->count,
		.depth = m->batch->depth,
		.threads = s->plan.settings.threads,
		.resolve_ms = RESOLVE_MS,
		.resolve_retries = RESOLVE_RETRIES,
		.retries = s->plan.settings.retries,
		.timeout_ns = s->supervisor.timeout_ns,
		.device = &m->device,
	};

	if (getrandom(&params.token, sizeof params.token, GRND_NONBLOCK) < 0)
		params.token = rdmm_monotonic_ns();
	ip_to_socket(&port->address, 0, port->interface, &params.from);
	ip_to_socket(&m->device.peer.address, 0, port->interface, &params.to);
	return params;
}

/* Each end says either where it can be reached, or why it cannot use @method. */
static int open_storms(struct meeting *m, enum method method, struct error *err)
{
	struct node *node = &m->session->node;
	struct conn_params params = make_params(m, method);
	struct error why = { 0 };

	m->bench = conn_bench_new(&params, &node->clock, &node->cpus, err);
	if (!m->bench)
		return -1;
	if (take_phase(m, CONN_BENCH_OPEN, 0, &why) && !error_is(&why, "unsupported"))
		return error_adopt(err, &why);
	if (swap(m, "opened",
		 error_held(&why) ? json_pack("{ss}", "unsupported", why.message) : write_addresses(m->bench),
		 "open", err))
		return -1;
	if (*text_at(m->theirs, "unsupported"))
		error_set(&why, "unsupported", NULL, "at the far end, %s", text_at(m->theirs, "unsupported"));
	m->unsupported = why;
	if (error_held(&why))
		return 0;
	m->opened = true;
	return read_addresses(m, err);
}

/* The figures are complete before this, so nothing that goes wrong here can spoil them. */
static void close_conn_bench(struct meeting *m)
{
	struct supervisor *supervisor = &m->session->supervisor;

	m->opened = false;
	if (!m->bench || supervisor->abandoned)
		return;
	struct task task = conn_bench_task(m->bench, CONN_BENCH_CLOSE, 0);

	task.cleans_up = true;
	supervise(supervisor, &task, &(struct error){ 0 });
	if (!supervisor->abandoned)
		conn_bench_free(m->bench);
	m->bench = NULL;
}

static int agree_on_method(struct meeting *m, struct error *err)
{
	if (m->batch->method != METHOD_AUTO)
		return open_storms(m, m->batch->method, err);
	if (device_provider(m->device.port.device))
		return open_storms(m, METHOD_FABRIC, err);
	if (open_storms(m, METHOD_CM, err))
		return -1;
	if (m->opened)
		return 0;
	m->passed_over = m->unsupported;
	close_conn_bench(m);
	return open_storms(m, METHOD_MANUAL, err);
}

/* The numbers cross in one message, and nobody sends until both ends are ready to receive. */
static int join_by_hand(struct meeting *m, struct error *err)
{
	if (take_phase(m, CONN_BENCH_ADVANCE, STEP_QP_INIT, err) ||
	    swap(m, "queues", write_addresses(m->bench), "set_up", err) || read_addresses(m, err) ||
	    take_phase(m, CONN_BENCH_ADVANCE, STEP_QP_RTS, err))
		return -1;
	return swap(m, "connected", NULL, "set_up", err);
}

static bool is_conn_bench(const struct meeting *m)
{
	return m->batch->depth > 1 || m->bench->params.threads > 1;
}

/* In a benchmark the messages wait until all is set up, so that they do not count against the rate. */
static int play_dialler(struct meeting *m, struct error *err)
{
	m->session->supervisor.lenient = true;
	malloc_trim(0); /* or an earlier batch's memory would be used again unseen */
	double before = (double)process_resident_bytes();

	if ((m->bench->params.method == METHOD_MANUAL && join_by_hand(m, err)) ||
	    (is_conn_bench(m) && take_phase(m, CONN_BENCH_ADVANCE, STEP_TOTAL, err)) ||
	    take_phase(m, CONN_BENCH_ADVANCE, STEP_FIRST_MESSAGE, err))
		return -1;
	m->resident_bytes = (double)process_resident_bytes() - before;
	return take_phase(m, CONN_BENCH_ADVANCE, STEP_DESTROY_ID, err)
		       ?: swap(m, "ran", NULL, "tear_down", err);
}

static int play_acceptor(struct meeting *m, struct error *err)
{
	if ((m->bench->params.method == METHOD_MANUAL && join_by_hand(m, err)) ||
	    take_phase(m, CONN_BENCH_ANSWER, STEP_FIRST_MESSAGE, err))
		return -1;
	json_t *ran = session_expect(m->session, "ran", "accept", err);

	json_decref(ran);
	if (!ran || take_phase(m, CONN_BENCH_ADVANCE, STEP_DESTROY_ID, err))
		return -1;
	channel_send(&m->session->channel, "ran", json_pack("{so}", "steps", conn_bench_collect(m->bench)));
	return 0;
}

static json_t *effective_settings(const struct meeting *m, json_t *figures)
{
	const struct conn_params *params = &m->bench->params;
	json_t *settings = json_pack("{ss si si}", "method", method_names[params->method], "depth",
				     MIN(params->depth, howmany(params->count, params->threads)), "threads",
				     params->threads);

	if (error_held(&m->passed_over))
		json_object_set_new(settings, "without_cm", text_to_json(m->passed_over.message));
	if (m->bench->connector->report)
		m->bench->connector->report(conn_bench_ctx(m->bench, 0), settings, figures);
	return settings;
}

static void add_totals(const struct meeting *m, json_t *total, struct trial_results *results)
{
	double seconds = conn_bench_seconds(m->bench), made = number_at(total, "operations");

	if (number_at(total, "cm_resent"))
		error_set(&results->warning, "cm_resent", "look for lost packets, or lower --depth",
			  "the kernel sent rdma_cm messages again; it does not say for which connections, so "
			  "its waits are among the longest times of connect and disconnect");
	if (!made)
		return;
	json_object_set_new(total, "seconds", figure(seconds));
	if (is_conn_bench(m))
		json_object_set_new(total, "connections_per_second", figure(made / seconds));
	if (m->resident_bytes > 0)
		json_object_set_new(total, "memory_each_bytes",
				    json_integer((json_int_t)(m->resident_bytes / made)));
}

static void add_rows(const struct meeting *m, struct trial_results *results, const struct error *err)
{
	json_t *pattern = row_new("connect", connecting_params(m->batch, &m->session->plan.settings), 0);

	if (error_held(err) || !m->opened)
		row_spoil(pattern, error_held(err) ? err : &m->unsupported);
	if (!m->opened || m->session->supervisor.abandoned) {
		json_object_set_new(pattern, "step", json_string(step_names[STEP_TOTAL]));
		json_array_append_new(results->rows, pattern);
		return;
	}
	json_t *figures = json_object(), *settings = effective_settings(m, figures),
	       *steps = conn_bench_collect(m->bench);

	json_object_set_new(pattern, "settings", settings);
	connecting_add_rows(results->rows, pattern, steps, END_NEAR, &results->verdict);
	json_t *total = json_array_get(results->rows, json_array_size(results->rows) - 1);

	json_object_update_new(total, figures);
	add_totals(m, total, results);
	json_object_del(settings, "gid_index");
	connecting_add_rows(results->rows, pattern, json_object_get(m->theirs, "steps"), END_FAR,
			    &results->verdict);
	json_decref(steps);
	json_decref(pattern);
}

int connect_converse(struct session *s, const struct trial *trial, struct trial_results *results,
		     struct error *err)
{
	struct meeting *m = calloc(1, sizeof *m);

	if (!m)
		return fail_memory(err);
	*m = (struct meeting){ s, &trial->connect, s->node.rails->device };
	/* Shared memory, which a survey falls back to, has no connections. */
	if (s->fallback)
		TEXT_COPY(m->device.port.device, "fi:tcp");
	s->fraction = fraction_done;
	s->fraction_subject = m;
	int rc = agree_on_method(m, err);

	if (!rc && m->opened)
		rc = s->role.dials ? play_dialler(m, err) : play_acceptor(m, err);
	if (s->role.dials) {
		rc = rc ?: supervisor_interrupted(&s->supervisor, err);
		add_rows(m, results, err);
		results_keep(results, rc);
	}
	close_conn_bench(m);
	json_decref(m->theirs);
	if (!s->supervisor.abandoned)
		free(m);
	return rc; // NOLINT(clang-analyzer-unix.Malloc)
}
