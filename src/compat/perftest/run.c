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

int course_settle(struct course *c, const struct terms *theirs, bool we_govern, struct error *err)
{
	struct terms own = c->terms, *now = &c->terms;

	if (terms_settle(now, theirs, we_govern, err))
		return -1;
	if ((own.size_given && own.size_bytes != now->size_bytes) || (own.sweep && !now->sweep) ||
	    (own.count_given && (own.count != now->count || !terms_counted(now))) ||
	    (own.duration_ns && own.duration_ns != now->duration_ns) || (own.endless && !now->endless))
		sheet_warn("the size and length of the test are the other end's, not those given here");
	return 0;
}

void course_place(struct course *c, const struct port *own, const struct port *peer,
		  const struct neighbour *neighbour)
{
	struct station *station = &c->session->station;
	const struct settings *settings = &c->session->plan.settings;

	station_place(station, settings, own, peer, neighbour);
	if (c->options.no_numa || c->options.numa_node != UNSET) {
		station->nodes[0] = c->options.no_numa ? -1 : (int)c->options.numa_node;
		cpus_choose(settings, station->nodes, 1, neighbour, &station->cpus);
	}
	RDMM_LOG("place", "processor %d, memory on node %d", (int)station->cpus.item[0], station->nodes[0]);
}

int course_step(struct course *c, enum end_step step, struct error *err)
{
	struct task task = end_task(c->session->end, step);

	return supervise(&c->session->supervisor, &task, err);
}

int course_open(struct course *c, uint64_t page_bytes, struct error *err)
{
	struct session *s = c->session;
	struct settings *settings = &s->plan.settings;
	const struct terms *t = &c->terms;
	struct flow flow = { t->test, t->op, t->size_bytes, !t->size_given };
	struct task task = station_open_task(&s->station);

	rules_fill_settings(settings, &c->options, t, &c->extras);
	/* perftest aims small messages all over a page, by the larger of the two hosts' page sizes. */
	settings->tuning.area_bytes = MAX(page_bytes, (uint64_t)getpagesize());
	if (rules_choose_limiter(settings, &c->options, &c->extras, s->station.device.port.link, err) ||
	    supervise(&s->supervisor, &task, err))
		return -1;
	if (flow.shrinks && t->qp_type == QP_UD)
		flow.size_bytes = MIN(flow.size_bytes, s->station.device.can.datagram_bytes);
	rules_fit_size(settings, &c->options, &c->extras, flow.size_bytes);
	s->end = end_new(&s->station, &flow, s->stance, err);
	return s->end ? course_step(c, END_OPEN, err) : -1;
}

int course_connect(struct course *c, struct error *err)
{
	struct port *peer = &c->session->station.device.peer;

	peer->lid = (int)c->options.dlid ?: peer->lid;
	return course_step(c, END_CONNECT, err);
}

void course_print_round(struct course *c)
{
	if (c->terms.endless && spool_is_full())
		return;
	sheet_row(&c->sheet, c->session->end, &c->round);
	/* An endless run that nobody reads would otherwise go on for ever. */
	if (c->terms.endless && stream_flush(stdout, &c->sheet.verdict))
		c->session->supervisor.stopping = true;
}

/* The process's user and system time since the last call, as a share of one processor. */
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

static void keep_tally(struct course *c, const struct tally *tally)
{
	tally_clear(&c->round.tally);
	c->round.tally = *tally;
	c->round.tally.settings = c->round.tally.shares = c->round.tally.costs = NULL;
	json_incref(tally->latency);
	c->round.cpu_percent = lap_cpu(&c->timing);
	round_take_own(&c->round, course_shape(c), terms_counted(&c->terms));
}

static uint64_t take_period(void *context, const struct tally *interval)
{
	struct course *c = context;

	keep_tally(c, interval);
	if (c->dialect->share_period && (c->terms.bidir || !terms_one_sided(&c->terms)))
		c->dialect->share_period(c);
	else
		course_print_round(c);
	return (++c->timing.readings + 1) * (c->terms.duration_ns ?: DEFAULT_PERIOD_NS);
}

/* Readings come at the end of the first margin, if there is one, at the start of the second, and at the end.
 */
static uint64_t take_window(void *context, const struct tally *interval)
{
	struct course *c = context;

	if (c->timing.measured)
		return 0;
	/* If a single period of a paced run spans the whole window, the margin's figures are that period's.
	 */
	if (interval->seconds)
		keep_tally(c, interval);
	if (c->terms.margin_ns && !c->timing.readings++)
		return c->terms.duration_ns - c->terms.margin_ns;
	c->timing.measured = true;
	return c->terms.duration_ns + OVERRUN_NS;
}

static void plan_run(struct course *c)
{
	struct end *end = c->session->end;
	const struct terms *t = &c->terms;
	bool warms_up = c->options.warms_up && t->test == TEST_BW && terms_one_sided(t);

	end->run.work[PHASE_WARMUP] = (struct amount){ warms_up ? end->shape.depth : 0, UNSET };
	end->run.work[PHASE_MEASURE] = (struct amount){ terms_counted(t) ? t->count : UNSET, UNSET };
	if (t->endless)
		end->sampler = (struct sampler){ t->duration_ns ?: DEFAULT_PERIOD_NS, take_period, c };
	else if (t->duration_ns)
		end->sampler = (struct sampler){ t->margin_ns ?: t->duration_ns, take_window, c,
						 .takes_empty = true };
}

static uint64_t tick(void *context)
{
	struct course *c = context;
	bool again = c->dialect->tend && c->dialect->tend(c);

	if (c->yields && (c->session->pending || c->line.used))
		c->run.stop(c->run.subject, true);
	return again ? 0 : UNSET;
}

/* Once a timed run's window has closed, nothing that the peer does as it leaves can spoil the figures. */
static int run(struct course *c, struct error *err)
{
	struct session *s = c->session;
	struct error why = { 0 };
	struct tally whole;

	c->run = end_task(s->end, END_RUN);
	c->yields = !terms_counted(&c->terms) && !terms_one_sided(&c->terms);
	s->supervisor.lenient = c->terms.endless && s->end->shape.sends;
	int rc = supervise(&s->supervisor, &c->run, &why);

	c->yields = s->owes_armed = false;
	if (s->supervisor.abandoned ||
	    (rc && !(c->timing.measured && c->line.may_close && !s->supervisor.signal)))
		return error_adopt(err, &why);
	end_collect(s->end, &whole);
	if (!c->timing.measured)
		keep_tally(c, &whole);
	tally_clear(&whole);
	return 0;
}

int course_receive_on(struct course *c, uint64_t least_ns, struct error *err)
{
	struct session *s = c->session;

	s->end->run.work[PHASE_MEASURE].count = UNSET;
	s->end->sampler = (struct sampler){ 0 };
	s->supervisor.timeout_ns = MAX(c->options.timeout_ns, least_ns);
	c->run = end_task(s->end, END_RUN);
	c->yields = true;
	int rc = supervise(&s->supervisor, &c->run, err);

	c->yields = false;
	s->supervisor.timeout_ns = c->options.timeout_ns;
	return rc;
}

static int check_delivery(const struct course *c, struct error *err)
{
	const struct round *round = &c->round;

	if (round->lost)
		sheet_warn("%" PRIu64 " messages were lost; the figures count only those that arrived",
			   round->lost);
	if (!course_shape(c)->sends || c->terms.endless || round->ours.count)
		return 0;
	return fail(err, "nothing_delivered",
		    "check that packets of this size pass both ways, or run for longer",
		    "no message of %s got through while the test was measuring",
		    show_bytes(round->size_bytes).text);
}

static int play_round(struct course *c, uint64_t size_bytes, struct error *err)
{
	struct session *s = c->session;
	const struct shape *shape = course_shape(c);

	tally_clear(&c->round.tally);
	c->round = (struct round){ size_bytes, .last = 2 * size_bytes > shape->largest_bytes };
	rules_fit_size(&s->plan.settings, &c->options, &c->extras, size_bytes);
	end_resize(s->end, size_bytes);
	plan_run(c);
	if (course_step(c, END_ARM, err) || c->dialect->before_run(c, err))
		return -1;
	lap_cpu(&c->timing);
	if ((shape->sends || shape_receives(shape)) && run(c, err))
		return -1;
	if (c->dialect->after_run(c, err) || check_delivery(c, err))
		return -1;
	if (c->terms.endless)
		sheet_stopped(&c->sheet, s->supervisor.signal);
	else if (shape->sends || shape_receives(shape) || (c->round.last && shape->test == TEST_BW))
		course_print_round(c);
	return 0;
}

/* The driver starts threads, so it is loaded only once the supervisor has blocked the signals. */
static int find_gpu(struct course *c, struct error *err)
{
	int gpu = c->options.gpu_bus_id ? cuda_find(c->options.gpu_bus_id, err) : 0;

	if (gpu < 0 || gpu >= MAX_GPUS)
		return fail(err, "gpu", NULL, "only the first %d GPUs can be used", MAX_GPUS);
	if (c->options.gpu_bus_id)
		c->options.gpu = gpu;
	return 0;
}

static int play(struct course *c, struct error *err)
{
	struct session *s = c->session;

	if (find_gpu(c, err) || course_meet(c, err))
		return -1;
	s->tick = tick;
	s->tick_context = c;
	if (c->dialect->agree(c, err) || c->dialect->join(c, err))
		return -1;
	uint64_t largest = s->end->shape.largest_bytes;

	if (c->terms.endless && c->terms.bidir && !c->dialect->share_period)
		sheet_warn("perftest does not tell its figures in an endless run, so the rows are of one "
			   "direction");
	sheet_heading(&c->sheet, s->end);
	for (uint64_t size_bytes = c->terms.sweep ? SWEEP_FIRST_BYTES : largest; size_bytes <= largest;
	     size_bytes *= 2)
		if (play_round(c, size_bytes, err))
			return -1;
	if (c->dialect->part(c, err))
		return -1;
	sheet_closing(&c->sheet);
	return 0;
}

int course_run(struct course *c, struct error *err)
{
	struct session *s = c->session = session_new(c->options.timeout_ns, err);

	if (!s)
		return -1;
	c->line.fd = -1;
	s->with_verbs = true;
	s->stance = (struct stance){ .dials = course_dials(c), .foreign = true };
	rules_fill_settings(&s->plan.settings, &c->options, &c->terms, &c->extras);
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
	tally_clear(&c->round.tally);
	json_decref(c->timing.their_period);
	return rc;
}
