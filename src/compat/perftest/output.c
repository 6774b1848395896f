/* SPDX-License-Identifier: BSD-2-Clause */
/* perftest's notices and tables. Scripts cut these up, so every space and tab counts. */
#include "compat/perftest/output.h"

#include "host/process.h"
#include "host/sysfs.h"
#include "result/result.h"
#include "util/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SAVED_ROWS = 1000 };
#define SLOW_GBPS 0.1

/* --output leaves only the figures. */
static bool output_is_full(const struct perftest_output *output)
{
	return output->options->output == OUTPUT_FULL;
}

static int list_counters(struct perftest_output *output, const char *names, struct error *err)
{
	while (names && *names) {
		size_t length = strcspn(names, ", ");
		struct perftest_counter *counter = &output->counters[output->counter_count];

		if (output->counter_count++ == MAX_COUNTERS || !length || length >= sizeof counter->name)
			return fail(err, "usage", NULL,
				    "--report-counters takes up to %d names, with commas between",
				    MAX_COUNTERS);
		memcpy(counter->name, names, length);
		names += length + strspn(names + length, ", ");
	}
	return 0;
}

int perftest_output_open(struct perftest_output *output, const struct options *o,
			 const struct perftest_params *params, struct error *err)
{
	*output = (struct perftest_output){ o, params, .json.info = json_object(), .json.rows = json_array(),
					    .json.details = json_pack("{ss}", "version", RDMAMETER_VERSION) };
	if (o->json && file_prepare(&output->json.file, "--out_json_file", o->json_path, err)) {
		*output->json.file.path = '\0';
		return -1;
	}
	return list_counters(output, o->counters, err);
}

void output_notices(const struct perftest_output *output, const struct port *port)
{
	const struct options *o = output->options;

	if (o->cm_queues && (o->mtu != UNSET || o->sl || o->gid_index != UNSET || o->flow_labels.count ||
			     o->pkey_index || o->dlid))
		output_warn("with -R it is rdma_cm that chooses the MTU, service level, GID, flow label, "
			    "partition and LID");
	else if (o->mtu != UNSET && o->mtu > (uint64_t)port->mtu)
		output_warn("--mtu is more than the port allows, so it is %d", port->mtu);
	if (o->warms_up && o->validates)
		output_warn("--perform_warm_up has no effect beside --data_validation");
	if (o->warms_up && !params_one_sided(output->params))
		output_warn("--perform_warm_up is only for operations that the other end does not count");
	if (!output_is_full(output))
		return;
	if (o->post_list != UNSET && o->post_list > 1 && o->cq_mod == UNSET)
		fputs(RULE "Post List requested - CQ moderation will be the size of the post list\n", stdout);
	if (rules_polling_is_fixed(output->params))
		puts("Disabling dynamic polling");
}

void output_waiting(const struct perftest_output *output)
{
	if (output_is_full(output))
		puts("\n************************************\n* Waiting for client to connect... *\n"
		     "************************************");
}

static bool shows_cpu(const struct perftest_output *output)
{
	return output->options->cpu_util && !params_counted(output->params);
}

static void print_header(const struct perftest_output *output)
{
	const char *unit = output->options->gbits ? "Gb" : "MiB";

	if (!output_is_full(output))
		return;
	fputs(RULE, stdout);
	if (output->params->test == TEST_BW)
		printf(" #bytes     #iterations    BW peak[%s/sec]    BW average[%s/sec]   MsgRate[Mpps]",
		       unit, unit);
	else if (output->params->duration_ns)
		fputs(" #bytes        #iterations       t_avg[usec]    tps average", stdout);
	else
		fputs(" #bytes #iterations    t_min[usec]    t_max[usec]  t_typical[usec]    t_avg[usec]    "
		      "t_stdev[usec]"
		      "   99% percentile[usec]   99.9% percentile[usec] ",
		      stdout);
	puts(shows_cpu(output) ? "    CPU_Util[%]" : "");
}

/* With @print, also prints each one's change. */
static void read_counters(struct perftest_output *output, const struct port *port, bool print)
{
	for (struct perftest_counter *c = output->counters; c < output->counters + output->counter_count;
	     c++) {
		long long value = sysfs_number(-1, "class/infiniband/%s/ports/%d/%s", port->device,
					       port->number, c->name);

		if (value < 0)
			error_set(&output->verdict, "no_counter",
				  "name a file under the port's folder in /sys/class/infiniband",
				  "%s:%d has no counter %s", port->device, port->number, c->name);
		else if (print)
			printf("\t%s=%lld\n", c->name, value - c->value);
		c->value = value;
	}
	if (print && output->counter_count)
		putchar('\n');
}

/* What the old columns have no room for is said before them, so that nothing comes between or after. */
static void explain_figures(const struct perftest_output *output, const struct test_side *side)
{
	const struct perftest_params *p = output->params;
	const struct settings *s = side->cfg.settings;

	if (p->margin_ns)
		output_warn("the figures are of the middle %s of %s",
			    show_typed(p->duration_ns - 2 * p->margin_ns, UNIT_NS).text,
			    show_typed(p->duration_ns, UNIT_NS).text);
	if (s->stamp_every > 1)
		output_warn("each sample is the mean of %" PRIu64 " exchanges", s->stamp_every);
	if (output->options->rate_limit && side->cfg.sends)
		output_warn("the offered rate is %g %s, kept by %s", output->options->rate_limit,
			    (const char *const[]){ "Gb/s", "MiB/s",
						   "messages a second" }[output->options->rate_unit],
			    s->static_rate ? "the adapter" : "pacing");
	if (output->options->cpu_util && !shows_cpu(output))
		output_warn("--cpu_util adds its column only with -D");
}

void output_heading(struct perftest_output *output, const struct test_side *side)
{
	if (output_is_full(output))
		explain_figures(output, side);
	banner_print(&(struct banner){ output->options, output->params, output->json.info }, side);
	if (side->cfg.test == TEST_BW || side->cfg.sends)
		print_header(output);
	read_counters(output, &side->rails->device.port, false);
}

static void put(json_t *row, const char *key, int decimals, double value)
{
	json_object_set_new(row, key, json_sprintf("%.*f", decimals, value));
}

static json_t *new_row(uint64_t size_bytes, uint64_t count)
{
	return json_pack("{sI sI}", "MsgSize", (json_int_t)size_bytes, "n_iterations", (json_int_t)count);
}

static void print_cpu(const struct perftest_output *output, const struct round *round, json_t *row)
{
	if (shows_cpu(output))
		put(row, "CPU_util", 2, round->cpu_percent);
	if (shows_cpu(output) && output_is_full(output))
		printf("\t    %-3.2f", round->cpu_percent);
}

static json_t *print_bandwidth(const struct perftest_output *output, const struct round *round,
			       const struct rate *rate)
{
	const struct options *o = output->options;
	double peak = o->no_peak ? 0 : bandwidth_in(o->gbits, rate->peak_bytes_per_second);
	double average = bandwidth_in(o->gbits, rate->bytes_per_second), mpps = rate->per_second / 1e6;
	bool slow = o->gbits && average < SLOW_GBPS;
	json_t *row = new_row(rate->size_bytes, rate->count);

	put(row, "BW_peak", slow ? 6 : 2, peak);
	put(row, "BW_average", slow ? 6 : 2, average);
	put(row, "MsgRate", 6, mpps);
	if (o->output) {
		printf("%f", o->output == OUTPUT_BANDWIDTH ? average : mpps);
		put(row, o->output == OUTPUT_BANDWIDTH ? "bw_avg" : "msgRate_avg", 6,
		    o->output == OUTPUT_BANDWIDTH ? average : mpps);
	} else {
		printf(slow ? " %-7" PRIu64 "    %" PRIu64
			      "           %-7.6f            %-7.6f            %-7.6f"
			    : " %-7" PRIu64 "    %-10" PRIu64
			      "       %-7.2f            %-7.2f\t\t     %-7.6f",
		       rate->size_bytes, rate->count, peak, average, mpps);
	}
	print_cpu(output, round, row);
	return row;
}

static void print_direction(const struct perftest_output *output, const struct round *round,
			    const char *whose, const struct rate *rate)
{
	if (output_is_full(output))
		printf(RULE "\n %s results:%s\n", whose, op_is_atomic(output->params->op) ? "" : " ");
	print_header(output);
	json_decref(print_bandwidth(output, round, rate));
	putchar('\n');
}

static void check_limits(struct perftest_output *output, const struct rate *rate)
{
	double average = bandwidth_in(output->options->gbits, rate->bytes_per_second),
	       mpps = rate->per_second / 1e6;

	if (average < output->options->least_bandwidth)
		error_set(&output->verdict, "limit", NULL, "the average at %s, %.2f, is below --limit_bw %g",
			  show_bytes(rate->size_bytes).text, average, output->options->least_bandwidth);
	if (mpps < output->options->least_rate)
		error_set(&output->verdict, "limit", NULL,
			  "the message rate at %s, %.6f, is below --limit_msgrate %g",
			  show_bytes(rate->size_bytes).text, mpps, output->options->least_rate);
}

/* Nanoseconds in the unit that times are printed in. */
static double unit_ns(const struct perftest_output *output, const struct test_side *side)
{
	return output->options->cycles ? rdmm_clock_tick_ns(&side->node->clock) : MICROSECOND;
}

static json_t *print_latency(const struct perftest_output *output, const struct test_side *side,
			     const struct round *round)
{
	static const char *const keys[] = { "t_min",   "t_max",		"t_typical",	  "t_avg",
					    "t_stdev", "percentile_99", "percentile_99.9" };
	enum { MEAN = 3 };
	const struct latency *ns = &round->stats.latency;
	double t[] = { ns->min, ns->max, ns->p50, ns->mean, ns->stdev, ns->p99, ns->p99_9 };
	bool timed = output->params->duration_ns;
	uint64_t count = timed ? round->ours.count : output->params->count;
	json_t *row = new_row(round->size_bytes, count);

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		put(row, keys[i], 2, t[i] /= unit_ns(output, side));
	if (timed)
		put(row, "tps_average", 2, round->ours.per_second);
	if (output->options->output) {
		printf("%f", t[MEAN]);
		put(row, timed ? "t_avg" : "avg_lat", 6, t[MEAN]);
	} else if (timed) {
		printf(" %-7" PRIu64 "       %" PRIu64 "            %-7.2f        %-7.2f", round->size_bytes,
		       count, t[MEAN], round->ours.per_second);
	} else {
		printf(" %-7" PRIu64 " %" PRIu64 "          %-7.2f        %-7.2f      %-7.2f  \t       "
		       "%-7.2f     \t%-7.2f\t\t%-7.2f \t\t%-7.2f",
		       round->size_bytes, count, t[0], t[1], t[2], t[3], t[4], t[5], t[6]);
	}
	print_cpu(output, round, row);
	return row;
}

static void print_list(const struct perftest_output *output, const struct test_side *side,
		       const uint64_t *ticks, size_t count)
{
	double parts = (double)side->cfg.settings->stamp_every * (params_ping_pong(output->params) ? 2 : 1);
	double scale = rdmm_clock_tick_ns(&side->node->clock) / unit_ns(output, side) / parts;

	printf("#, %s\n", output->options->cycles ? "cycles" : "usec");
	for (size_t i = 0; i < count; i++)
		printf("%zu, %g\n", i + 1, (double)ticks[i] * scale);
}

static int by_value(const void *a, const void *b)
{
	return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void print_lists(struct perftest_output *output, const struct test_side *side)
{
	const uint64_t *ticks;
	size_t count = output->params->endless ? 0 : side_samples(side, &ticks);

	if (!count)
		return;
	if (output->options->unsorted)
		print_list(output, side, ticks, count);
	if (output->options->sorted) {
		uint64_t *sorted = new_array(count, uint64_t);

		qsort(memcpy(sorted, ticks, count * sizeof *sorted), count, sizeof *sorted, by_value);
		print_list(output, side, sorted, count);
		free(sorted);
	}
	print_header(output);
}

static void keep_row(struct perftest_output *output, const struct round *round, json_t *row)
{
	const struct options *o = output->options;
	const char *bw_unit = o->gbits ? "Gb/s" : "MiB/s", *time_unit = o->cycles ? "ticks" : "usec";

	if (round->lost)
		put(row, "lost", 0, (double)round->lost);
	if (round->starved)
		json_object_set_new(output->json.details, "starved", json_true());
	json_array_append_new(output->json.rows, row);
	if (json_array_size(output->json.rows) > MAX_SAVED_ROWS)
		json_array_remove(output->json.rows, 0);
	json_object_set_new(output->json.details, "unit",
			    json_string(output->params->test == TEST_BW ? bw_unit : time_unit));
	if (round->stats.seconds > 0 && !output->params->sweep)
		json_object_set_new(output->json.details, "window_seconds", figure(round->stats.seconds));
	if (output->params->endless || (!output->json.file.in_place && !output->json.file.is_stdout))
		perftest_json_save(&output->json, &(struct error){ 0 }, &output->verdict);
}

void perftest_output_row(struct perftest_output *output, const struct test_side *side,
			 const struct round *round)
{
	const struct perftest_params *p = output->params;
	struct rate total = round_total(round, &side->cfg, params_counted(p));

	if (round->starved)
		output_warn("starved: a thread was kept off its CPU at %s, so the next row understates the "
			    "fabric",
			    show_bytes(round->size_bytes).text);
	print_lists(output, side);
	keep_row(output, round,
		 p->test == TEST_BW ? print_bandwidth(output, round, &total)
				    : print_latency(output, side, round));
	putchar('\n'); /* only now does the row leave, so one that was seen has been saved */
	read_counters(output, &side->rails->device.port, true);
	if (p->test == TEST_BW)
		check_limits(output, &total);
	if (output->options->report_both && p->bidir && !p->sweep && !p->endless) {
		print_direction(output, round, "Local", &round->ours);
		print_direction(output, round, "Remote", &round->theirs);
	}
}

void output_stopped(const struct perftest_output *output, bool here)
{
	if (output_is_full(output))
		puts(here ? "\n User stopped traffic" : " Client closed connection");
}

void output_closing(const struct perftest_output *output)
{
	if (output_is_full(output))
		fputs(RULE, stdout);
}

void output_finish(struct perftest_output *output)
{
	stream_flush(stdout, &output->verdict);
	perftest_json_save(&output->json, &output->verdict, &output->verdict);
	*output->json.file.path = '\0'; /* it may be a pipe */
}

int perftest_output_close(struct perftest_output *output, struct error *err)
{
	stream_flush(stdout, &output->verdict);
	/* A command line that is refused has measured nothing, and leaves an earlier file alone. */
	if (!error_is(err, "usage"))
		perftest_json_save(&output->json, error_held(err) ? err : &output->verdict, &output->verdict);
	json_decref(output->json.info);
	json_decref(output->json.rows);
	json_decref(output->json.details);
	return error_held(&output->verdict) ? error_adopt(err, &output->verdict) : 0;
}
