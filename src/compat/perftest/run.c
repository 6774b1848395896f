/* SPDX-License-Identifier: BSD-2-Clause */
/* Takes one end of a command through its steps, with a run for each size. */
#include "compat/perftest/run.h"

#include "compat/perftest/control.h"
#include "compat/perftest/opening.h"
#include "compat/perftest/protocol.h"
#include "host/process.h"
#include "host/spool.h"
#include "util/text.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* A timed run goes on a little, so that the peer's window, which opened a moment later, is full. */
#define OVERRUN_NS (10 * MILLISECOND)

static int open_side(struct perftest_ctx *c, struct error *err)
{
	struct session *s = c->session;
	struct settings *settings = &s->plan.settings;
	const struct flow flow = { c->params.test, c->params.op, ctx_size_bytes(c) };

	if (c->options.pkey_index && c->options.pkey_index >= ctx_device(c)->caps.pkey_count) {
		output_warn("--pkey_index is past the end of the port's table, so it is taken as 0, as "
			    "perftest takes it");
		c->options.pkey_index = 0;
	}
	rules_fill_settings(settings, &c->options, &c->params);
	/* perftest aims small messages all over a page, by the larger of the two hosts' page sizes. */
	settings->min_area_bytes = MAX(c->page_bytes, (uint32_t)getpagesize());
	if (c->params.validates && !ctx_device(c)->caps.atomics)
		return unsupported(err, "--data_validation needs atomic operations, which the device lacks");
	if (c->params.validates) {
		validation_plan(&c->validation, &c->options, &c->params, c->peer.extended);
		settings->min_area_bytes = validation_area_bytes(&c->validation, settings->depth);
	}
	if (rules_choose_limiter(settings, &c->options, ctx_device(c)->port.link, err))
		return -1;
	rules_fit_size(settings, &c->options, flow.size_bytes);
	s->side = side_new(&s->node, NULL, &flow, s->role, err);
	if (!s->side || session_side_step(s, SIDE_OPEN, err))
		return -1;
	return c->params.validates ? validation_start(&c->validation, s->side, err) : 0;
}

static void print_round(struct perftest_ctx *c)
{
	if (c->params.endless && spool_is_full())
		return;
	perftest_output_row(&c->output, c->session->side, &c->round);
	/* An endless run that nobody reads would otherwise go on for ever. */
	if (c->params.endless && stream_flush(stdout, &c->output.verdict))
		c->session->supervisor.stopping = true;
}

/* The process's user and system time since the last call, as a share of one CPU. */
static double lap_cpu(struct perftest_ctx *c)
{
	uint64_t cpu_before_ns = c->cpu_ns, wall_before_ns = c->wall_ns;
	struct timespec used;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
	c->cpu_ns = used.tv_sec * SECOND + used.tv_nsec;
	c->wall_ns = rdmm_monotonic_ns();
	return 100 * (double)(c->cpu_ns - cpu_before_ns) / (double)(c->wall_ns - wall_before_ns + 1);
}

static void keep_stats(struct perftest_ctx *c, const struct run_stats *stats)
{
	c->round.stats = *stats;
	c->round.stats.shares = NULL;
	c->round.stats.share_count = 0;
	c->round.stats.latency.buckets = NULL;
	c->round.cpu_percent = lap_cpu(c);
	round_take_own(&c->round, ctx_config(c), params_counted(&c->params));
}

static void print_shared_period(struct perftest_ctx *c)
{
	if (!c->awaits_period || !c->peer.period)
		return;
	protocol_take_stats(c, c->peer.period);
	print_round(c);
	json_decrefp(&c->peer.period);
	c->awaits_period = false;
}

static uint64_t take_period(void *context, const struct run_stats *interval)
{
	struct perftest_ctx *c = context;

	keep_stats(c, interval);
	c->awaits_period = c->peer.extended && (c->params.bidir || !params_one_sided(&c->params));
	if (c->awaits_period)
		protocol_send_stats(c, "period");
	else
		print_round(c);
	print_shared_period(c);
	return (++c->readings + 1) * (c->params.duration_ns ?: DEFAULT_PERIOD_NS);
}

/* Readings come at the end of any first margin, at the start of the second, and at the end. */
static uint64_t take_window(void *context, const struct run_stats *interval)
{
	struct perftest_ctx *c = context;

	if (c->measured)
		return 0;
	/* If one period of a paced run spans the whole window, the margin's figures are that period's. */
	if (interval->seconds)
		keep_stats(c, interval);
	if (c->params.margin_ns && !c->readings++)
		return c->params.duration_ns - c->params.margin_ns;
	c->measured = true;
	return c->params.duration_ns + OVERRUN_NS;
}

static void plan_run(struct perftest_ctx *c)
{
	struct test_side *side = c->session->side;
	const struct perftest_params *p = &c->params;
	bool warms_up = c->options.warms_up && !p->validates && p->test == TEST_BW && params_one_sided(p);

	side->run.work[PHASE_WARMUP] = (struct amount){ warms_up ? side->cfg.depth : 0, UNSET };
	side->run.work[PHASE_MEASURE] = (struct amount){ params_counted(p) ? p->count : UNSET, UNSET };
	if (p->endless)
		side->sampler = (struct sampler){ p->duration_ns ?: DEFAULT_PERIOD_NS, take_period, c };
	else if (p->duration_ns)
		side->sampler = (struct sampler){ p->margin_ns ?: p->duration_ns, take_window, c,
						  .takes_empty = true };
}

static void on_wake(void *context)
{
	struct perftest_ctx *c = context;

	print_shared_period(c);
	if (c->ends_on_message && peer_has_sent(&c->peer))
		c->task.stop(c->task.subject, true);
}

static int run_workers(struct perftest_ctx *c, bool ends_on_message, struct error *err)
{
	c->task = side_task(c->session->side, SIDE_RUN);
	c->ends_on_message = ends_on_message;
	int rc = session_run(c->session, c->task, err);

	c->ends_on_message = c->awaits_period = false;
	return rc;
}

/* Once a timed run's window has closed, nothing that the peer does as it leaves changes the figures. */
static int measure(struct perftest_ctx *c, struct error *err)
{
	const struct perftest_params *p = &c->params;
	struct session *s = c->session;
	bool open_ended = !params_counted(p) && (!params_one_sided(p) || (p->endless && c->peer.extended));
	struct error why = { 0 };
	struct run_stats whole;

	s->supervisor.graceful = p->endless && s->side->cfg.sends;
	int rc = run_workers(c, open_ended, &why);

	if (s->supervisor.abandoned || (rc && !(c->measured && c->peer.may_close && !s->supervisor.signal)))
		return error_adopt(err, &why);
	side_collect(s->side, &whole);
	if (!c->measured)
		keep_stats(c, &whole);
	stats_clear(&whole);
	return 0;
}

/* A client before 6.28 may have been given a longer run than we were, and cannot say so. */
static int receive_rest(struct perftest_ctx *c, struct error *err)
{
	struct session *s = c->session;

	if (c->peer_version >= BLOCK_VERSION || s->role.dials || s->side->cfg.sends ||
	    !config_receives(&s->side->cfg) || c->params.endless || c->round.lost)
		return 0;
	s->side->run.work[PHASE_MEASURE].count = UNSET;
	s->side->sampler = (struct sampler){ 0 };
	s->supervisor.timeout_ns = MAX(c->options.settings.timeout_ns, protocol_pause_ns(c));
	int rc = run_workers(c, true, err);

	s->supervisor.timeout_ns = c->options.settings.timeout_ns;
	return rc;
}

static int check_delivery(const struct perftest_ctx *c, struct error *err)
{
	const struct round *round = &c->round;

	if (round->lost)
		output_warn("%" PRIu64 " messages were lost; the figures count only those that arrived",
			    round->lost);
	if (!ctx_config(c)->sends || c->params.endless || round->ours.count)
		return 0;
	return fail(err, "nothing_delivered",
		    "check that packets of this size pass both ways, or run for longer",
		    "no message of %s got through while the test was measuring",
		    show_bytes(round->size_bytes).text);
}

static int run_round(struct perftest_ctx *c, uint64_t size_bytes, struct error *err)
{
	struct session *s = c->session;
	const struct test_config *cfg = ctx_config(c);

	c->round = (struct round){ size_bytes, .last = 2 * size_bytes > cfg->largest_bytes };
	rules_fit_size(&s->plan.settings, &c->options, size_bytes);
	side_resize(s->side, size_bytes);
	plan_run(c);
	if (session_side_step(s, SIDE_ARM, err) || protocol_before_run(c, err))
		return -1;
	lap_cpu(c);
	if ((cfg->sends || config_receives(cfg)) && measure(c, err))
		return -1;
	if (protocol_after_run(c, err) || check_delivery(c, err))
		return -1;
	if (c->params.endless)
		output_stopped(&c->output, s->supervisor.signal);
	else if (cfg->sends || config_receives(cfg) || (c->round.last && cfg->test == TEST_BW))
		print_round(c);
	return 0;
}

/* The driver starts threads, so it is loaded only once the supervisor has blocked the signals. */
static int find_gpu(struct perftest_ctx *c, struct error *err)
{
	enum memory_kind kind = MEMORY_CUDA;

	if (!c->options.gpu_bus_id)
		return 0;
	if (memory_find_gpu(&kind, c->options.gpu_bus_id, err))
		return -1;
	c->options.cuda_device = memory_gpu_index(kind);
	return 0;
}

static void warn_of_perftest(const struct perftest_params *p)
{
	if (p->gap_ns && params_ping_pong(p))
		output_warn(
			"only the end that posts first pauses, and any pause of perftest's is part of the "
			"samples");
	if (p->endless && p->bidir)
		output_warn("perftest does not tell its figures in an endless run, so the rows are of one "
			    "direction");
}

static int run_steps(struct perftest_ctx *c, struct error *err)
{
	struct session *s = c->session;
	int fd;

	if (find_gpu(c, err) || (fd = control_connect(c, err)) < 0)
		return -1;
	peer_open(&c->peer, s, fd);
	if (opening_hello(c, err) || node_open(&s->node, &s->supervisor, err) || opening_negotiate(c, err) ||
	    open_side(c, err) || protocol_connect(c, err))
		return -1;
	uint64_t largest = s->side->cfg.largest_bytes;

	if (!c->peer.extended)
		warn_of_perftest(&c->params);
	output_heading(&c->output, s->side);
	for (uint64_t size_bytes = c->params.sweep ? SWEEP_FIRST_BYTES : largest; size_bytes <= largest;
	     size_bytes *= 2)
		if (run_round(c, size_bytes, err))
			return -1;
	validation_finish(&c->validation, &c->output.verdict);
	if (receive_rest(c, err) || protocol_close(c, err))
		return -1;
	output_closing(&c->output);
	validation_print(&c->validation);
	return 0;
}

int perftest_run(struct perftest_ctx *c, struct error *err)
{
	struct session *s = c->session = session_new(c->options.settings.timeout_ns, err);

	if (!s)
		return -1;
	c->peer.fd = -1;
	c->peer.on_wake = on_wake;
	c->peer.context = c;
	s->with_verbs = true;
	s->role = (struct role){
		.dials = c->options.host, .no_sync = true, .resizes = true, .cm_anonymous = true
	};
	rules_fill_settings(&s->plan.settings, &c->options, &c->params);
	s->plan.settings.pkey_index = 0; /* until open_side() knows the size of the table */
	int rc = run_steps(c, err);

	validation_stop(&c->validation);
	if (rc && c->relay)
		relay_explain(c->relay, err);
	if (rc) {
		session_explain(s, err);
		peer_send_error(&c->peer, err);
	} else if (c->options.wait_destroy_ns) {
		supervisor_poll(&s->supervisor, -1, 0, rdmm_monotonic_ns() + c->options.wait_destroy_ns,
				&(struct error){ 0 });
	}
	session_end(s, err);
	/* perftest wants the control connection to go last. */
	peer_close(&c->peer);
	relay_close(c->relay);
	return rc;
}
