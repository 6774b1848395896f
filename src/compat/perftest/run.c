/* SPDX-License-Identifier: BSD-2-Clause */
/* Takes one end through its steps, with a run for each size. */
#include "compat/perftest/run.h"

#include "host/process.h"
#include "host/spool.h"
#include "memory/cuda.h"
#include "util/text.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* A timed run goes on a little, so that the peer's window, which opened a moment later, is full. */
#define OVERRUN_NS (10 * MILLISECOND)

int run_agree_params(struct perftest_run *c, const struct perftest_params *theirs, bool we_govern,
		     struct error *err)
{
	struct perftest_params own = c->params, *now = &c->params;

	if (params_settle(now, theirs, we_govern, err))
		return -1;
	if ((own.size_given && own.size_bytes != now->size_bytes) || (own.sweep && !now->sweep) ||
	    (own.count_given && (own.count != now->count || !params_counted(now))) ||
	    (own.duration_ns && own.duration_ns != now->duration_ns) || (own.endless && !now->endless))
		output_warn("the size and length of the test are the other end's, not those given here");
	return 0;
}

void run_place(struct perftest_run *c, const struct port *own, const struct port *peer,
	       const struct neighbour *neighbour)
{
	struct node *node = &c->session->node;
	const struct settings *settings = &c->session->plan.settings;

	node->rail_count = 0;
	node_add_rail(node, settings, own, peer, neighbour);
	if (c->options.no_numa || c->options.numa_node != UNSET) {
		node->rails->numa_node = c->options.no_numa ? -1 : (int)c->options.numa_node;
		node_choose_cpus(node, neighbour);
	}
	RDMM_LOG("place", "processor %d, memory on node %d", (int)node->cpus.item[0], node->rails->numa_node);
}

int run_step(struct perftest_run *c, enum side_step step, struct error *err)
{
	struct task task = side_task(c->session->side, step);

	return supervise(&c->session->supervisor, &task, err);
}

int run_open(struct perftest_run *c, uint64_t page_bytes, struct error *err)
{
	struct session *s = c->session;
	struct settings *settings = &s->plan.settings;
	const struct perftest_params *t = &c->params;
	struct flow flow = { t->test, t->op, t->size_bytes, !t->size_given };

	rules_fill_settings(settings, &c->options, t, &c->extras);
	/* perftest aims small messages all over a page, by the larger of the two hosts' page sizes. */
	settings->tuning.area_bytes = MAX(page_bytes, (uint64_t)getpagesize());
	if (rules_choose_limiter(settings, &c->options, &c->extras, s->node.rails->device.port.link, err) ||
	    node_open(&s->node, &s->supervisor, err))
		return -1;
	if (flow.shrinks && t->qp_type == QP_UD)
		flow.size_bytes = MIN(flow.size_bytes, s->node.rails->device.caps.datagram_bytes);
	rules_fit_size(settings, &c->options, &c->extras, flow.size_bytes);
	s->side = side_new(&s->node, NULL, &flow, s->role, err);
	return s->side ? run_step(c, SIDE_OPEN, err) : -1;
}

int run_connect(struct perftest_run *c, struct error *err)
{
	struct port *peer = &c->session->node.rails->device.peer;

	peer->lid = (int)c->options.dlid ?: peer->lid;
	return run_step(c, SIDE_CONNECT, err);
}

void run_print_round(struct perftest_run *c)
{
	if (c->params.endless && spool_is_full())
		return;
	perftest_output_row(&c->output, c->session->side, &c->round);
	/* An endless run that nobody reads would otherwise go on for ever. */
	if (c->params.endless && stream_flush(stdout, &c->output.verdict))
		c->session->supervisor.stopping = true;
}

/* The process's user and system time since the last call, as a share of one CPU. */
static double lap_cpu(struct timing *timing)
{
	struct timing before = *timing;
	struct timespec used;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
	timing->cpu_ns = used.tv_sec * SECOND + used.tv_nsec;
	timing->wall_ns = rdmm_monotonic_ns();
	return 100 * (double)(timing->cpu_ns - before.cpu_ns) /
	       (double)(timing->wall_ns - before.wall_ns + 1);
}

static void keep_stats(struct perftest_run *c, const struct run_stats *stats)
{
	c->round.stats = *stats;
	c->round.stats.shares = NULL;
	c->round.stats.share_count = 0;
	c->round.stats.latency.buckets = NULL;
	c->round.cpu_percent = lap_cpu(&c->timing);
	round_take_own(&c->round, run_config(c), params_counted(&c->params));
}

static uint64_t take_period(void *context, const struct run_stats *interval)
{
	struct perftest_run *c = context;

	keep_stats(c, interval);
	if (c->dialect->share_period && (c->params.bidir || !params_one_sided(&c->params)))
		c->dialect->share_period(c);
	else
		run_print_round(c);
	return (++c->timing.readings + 1) * (c->params.duration_ns ?: DEFAULT_PERIOD_NS);
}

/* Readings come at the end of the first margin, if there is one, at the start of the second, and at the end.
 */
static uint64_t take_window(void *context, const struct run_stats *interval)
{
	struct perftest_run *c = context;

	if (c->timing.measured)
		return 0;
	/* If a single period of a paced run spans the whole window, the margin's figures are that period's.
	 */
	if (interval->seconds)
		keep_stats(c, interval);
	if (c->params.margin_ns && !c->timing.readings++)
		return c->params.duration_ns - c->params.margin_ns;
	c->timing.measured = true;
	return c->params.duration_ns + OVERRUN_NS;
}

static void plan_run(struct perftest_run *c)
{
	struct test_side *side = c->session->side;
	const struct perftest_params *t = &c->params;
	bool warms_up = c->options.warms_up && t->test == TEST_BW && params_one_sided(t);

	side->run.work[PHASE_WARMUP] = (struct amount){ warms_up ? side->cfg.depth : 0, UNSET };
	side->run.work[PHASE_MEASURE] = (struct amount){ params_counted(t) ? t->count : UNSET, UNSET };
	if (t->endless)
		side->sampler = (struct sampler){ t->duration_ns ?: DEFAULT_PERIOD_NS, take_period, c };
	else if (t->duration_ns)
		side->sampler = (struct sampler){ t->margin_ns ?: t->duration_ns, take_window, c,
						  .takes_empty = true };
}

static uint64_t tick(void *context)
{
	struct perftest_run *c = context;
	bool again = c->dialect->tend && c->dialect->tend(c);

	if (c->yields && (c->session->pending || c->line.used))
		c->task.stop(c->task.subject, true);
	return again ? 0 : UNSET;
}

/* Once a timed run's window has closed, nothing that the peer does as it leaves can spoil the figures. */
static int run(struct perftest_run *c, struct error *err)
{
	struct session *s = c->session;
	struct error why = { 0 };
	struct run_stats whole;

	c->task = side_task(s->side, SIDE_RUN);
	c->yields = !params_counted(&c->params) && !params_one_sided(&c->params);
	s->supervisor.lenient = c->params.endless && s->side->cfg.sends;
	int rc = supervise(&s->supervisor, &c->task, &why);

	c->yields = s->owes_armed = false;
	if (s->supervisor.abandoned ||
	    (rc && !(c->timing.measured && c->line.may_close && !s->supervisor.signal)))
		return error_adopt(err, &why);
	side_collect(s->side, &whole);
	if (!c->timing.measured)
		keep_stats(c, &whole);
	stats_clear(&whole);
	return 0;
}

int run_receive_on(struct perftest_run *c, uint64_t least_ns, struct error *err)
{
	struct session *s = c->session;

	s->side->run.work[PHASE_MEASURE].count = UNSET;
	s->side->sampler = (struct sampler){ 0 };
	s->supervisor.timeout_ns = MAX(c->options.timeout_ns, least_ns);
	c->task = side_task(s->side, SIDE_RUN);
	c->yields = true;
	int rc = supervise(&s->supervisor, &c->task, err);

	c->yields = false;
	s->supervisor.timeout_ns = c->options.timeout_ns;
	return rc;
}

static int check_delivery(const struct perftest_run *c, struct error *err)
{
	const struct round *round = &c->round;

	if (round->lost)
		output_warn("%" PRIu64 " messages were lost; the figures count only those that arrived",
			    round->lost);
	if (!run_config(c)->sends || c->params.endless || round->ours.count)
		return 0;
	return fail(err, "nothing_delivered",
		    "check that packets of this size pass both ways, or run for longer",
		    "no message of %s got through while the test was measuring",
		    show_bytes(round->size_bytes).text);
}

static int play_round(struct perftest_run *c, uint64_t size_bytes, struct error *err)
{
	struct session *s = c->session;
	const struct test_config *cfg = run_config(c);

	stats_clear(&c->round.stats);
	c->round = (struct round){ size_bytes, .last = 2 * size_bytes > cfg->largest_bytes };
	rules_fit_size(&s->plan.settings, &c->options, &c->extras, size_bytes);
	side_resize(s->side, size_bytes);
	plan_run(c);
	if (run_step(c, SIDE_ARM, err) || c->dialect->before_run(c, err))
		return -1;
	lap_cpu(&c->timing);
	if ((cfg->sends || config_receives(cfg)) && run(c, err))
		return -1;
	if (c->dialect->after_run(c, err) || check_delivery(c, err))
		return -1;
	if (c->params.endless)
		output_stopped(&c->output, s->supervisor.signal);
	else if (cfg->sends || config_receives(cfg) || (c->round.last && cfg->test == TEST_BW))
		run_print_round(c);
	return 0;
}

/* The driver starts threads, so it is loaded only once the supervisor has blocked the signals. */
static int find_gpu(struct perftest_run *c, struct error *err)
{
	int gpu = c->options.gpu_bus_id ? cuda_find(c->options.gpu_bus_id, err) : 0;

	if (gpu < 0 || gpu >= MAX_GPUS)
		return fail(err, "gpu", NULL, "only the first %d GPUs can be used", MAX_GPUS);
	if (c->options.gpu_bus_id)
		c->options.gpu = gpu;
	return 0;
}

static int play(struct perftest_run *c, struct error *err)
{
	struct session *s = c->session;

	if (find_gpu(c, err) || run_meet(c, err))
		return -1;
	s->tick = tick;
	s->tick_context = c;
	if (c->dialect->agree(c, err) || c->dialect->join(c, err))
		return -1;
	uint64_t largest = s->side->cfg.largest_bytes;

	if (c->params.endless && c->params.bidir && !c->dialect->share_period)
		output_warn("perftest does not tell its figures in an endless run, so the rows are of one "
			    "direction");
	output_heading(&c->output, s->side);
	for (uint64_t size_bytes = c->params.sweep ? SWEEP_FIRST_BYTES : largest; size_bytes <= largest;
	     size_bytes *= 2)
		if (play_round(c, size_bytes, err))
			return -1;
	if (c->dialect->part(c, err))
		return -1;
	output_closing(&c->output);
	return 0;
}

int perftest_run(struct perftest_run *c, struct error *err)
{
	struct session *s = c->session = session_new(c->options.timeout_ns, err);

	if (!s)
		return -1;
	c->line.fd = -1;
	s->with_verbs = true;
	s->role = (struct role){ .dials = run_dials(c), .foreign = true };
	rules_fill_settings(&s->plan.settings, &c->options, &c->params, &c->extras);
	int rc = play(c, err);

	if (rc && c->relay)
		relay_explain(c->relay, err);
	if (rc)
		session_explain(s, err);
	else if (c->options.wait_destroy_ns)
		supervisor_poll(&s->supervisor, -1, 0, rdmm_monotonic_ns() + c->options.wait_destroy_ns,
				&(struct error){ 0 });
	session_end(s, err);
	/* perftest wants the control connection to go last. */
	line_close(&c->line);
	relay_close(c->relay);
	stats_clear(&c->round.stats);
	json_decref(c->timing.their_period);
	return rc;
}
