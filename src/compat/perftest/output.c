/* SPDX-License-Identifier: BSD-2-Clause */
/* perftest's notices and tables. Scripts cut these up, so every space and tab counts. */
#include "compat/perftest/output.h"

#include "host/process.h"
#include "host/sysfs.h"
#include "result/result.h"
#include "util/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SAVED_ROWS = 1000 };
#define SLOW_GBPS 0.1

void sheet_warn(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	fputs("rdmameter: ", stderr);
	vfprintf(stderr, format, arguments);
	fputc('\n', stderr);
	va_end(arguments);
}

static int list_counters(struct sheet *sheet, const char *names, struct error *err)
{
	while (names && *names) {
		size_t length = strcspn(names, ", ");
		struct counter *counter = &sheet->counters[sheet->counter_count];

		if (sheet->counter_count++ == MAX_COUNTERS || !length || length >= sizeof counter->name)
			return fail(err, "usage", NULL,
				    "--report-counters takes up to %d names, with commas between",
				    MAX_COUNTERS);
		memcpy(counter->name, names, length);
		names += length + strspn(names + length, ", ");
	}
	return 0;
}

int sheet_open(struct sheet *sheet, const struct options *o, const struct terms *terms,
	       const struct extras *extras, struct error *err)
{
	*sheet = (struct sheet){ o,
				 terms,
				 extras,
				 .info = json_object(),
				 .rows = json_array(),
				 .details = json_pack("{ss}", "version", RDMAMETER_VERSION) };
	if (o->json && file_prepare(&sheet->file, "--out_json_file", o->json_path, err)) {
		*sheet->file.path = '\0';
		return -1;
	}
	return list_counters(sheet, o->counters, err);
}

void sheet_notices(const struct sheet *sheet, const struct port *port)
{
	const struct options *o = sheet->options;

	if (o->cm_queues && (o->mtu != UNSET || o->sl || o->gid_index != UNSET || o->flow_labels.count ||
			     o->pkey_index || o->dlid))
		sheet_warn("with -R it is rdma_cm that chooses the MTU, service level, GID, flow label, "
			   "partition and LID");
	else if (o->mtu != UNSET && o->mtu > (uint64_t)port->mtu)
		sheet_warn("--mtu is more than the port allows, so it is %d", port->mtu);
	if (o->warms_up && !terms_one_sided(sheet->terms))
		sheet_warn("--perform_warm_up is only for operations that the other end does not count");
	if (!sheet_is_full(sheet))
		return;
	if (o->post_list != UNSET && o->post_list > 1 && o->cq_mod == UNSET)
		fputs(RULE "Post List requested - CQ moderation will be the size of the post list\n", stdout);
	if (rules_polling_is_fixed(sheet->terms))
		puts("Disabling dynamic polling");
}

void sheet_waiting(const struct sheet *sheet)
{
	if (sheet_is_full(sheet))
		puts("\n************************************\n* Waiting for client to connect... *\n"
		     "************************************");
}

static bool shows_cpu(const struct sheet *sheet)
{
	return sheet->options->cpu_util && !terms_counted(sheet->terms);
}

static void print_header(const struct sheet *sheet)
{
	const char *unit = sheet->options->gbits ? "Gb" : "MiB";

	if (!sheet_is_full(sheet))
		return;
	fputs(RULE, stdout);
	if (sheet->terms->test == TEST_BW)
		printf(" #bytes     #iterations    BW peak[%s/sec]    BW average[%s/sec]   MsgRate[Mpps]",
		       unit, unit);
	else if (sheet->terms->duration_ns)
		fputs(" #bytes        #iterations       t_avg[usec]    tps average", stdout);
	else
		fputs(" #bytes #iterations    t_min[usec]    t_max[usec]  t_typical[usec]    t_avg[usec]    "
		      "t_stdev[usec]"
		      "   99% percentile[usec]   99.9% percentile[usec] ",
		      stdout);
	puts(shows_cpu(sheet) ? "    CPU_Util[%]" : "");
}

/* With @print, also prints each one's change. */
static void read_counters(struct sheet *sheet, const struct port *port, bool print)
{
	for (struct counter *c = sheet->counters; c < sheet->counters + sheet->counter_count; c++) {
		long long value = sysfs_number(-1, "class/infiniband/%s/ports/%d/%s", port->device,
					       port->number, c->name);

		if (value < 0)
			error_set(&sheet->verdict, "no_counter",
				  "name a file under the port's folder in /sys/class/infiniband",
				  "%s:%d has no counter %s", port->device, port->number, c->name);
		else if (print)
			printf("\t%s=%lld\n", c->name, value - c->value);
		c->value = value;
	}
	if (print && sheet->counter_count)
		putchar('\n');
}

/* What the old columns have no room for is said before them, so that nothing comes between or after. */
static void explain_figures(const struct sheet *sheet, const struct end *end)
{
	const struct terms *t = sheet->terms;
	const struct settings *s = end->shape.settings;

	if (t->margin_ns)
		sheet_warn("the figures are of the middle %s of %s",
			   show_typed(t->duration_ns - 2 * t->margin_ns, UNIT_NS).text,
			   show_typed(t->duration_ns, UNIT_NS).text);
	if (s->stamp_every > 1)
		sheet_warn("each sample is the mean of %" PRIu64 " exchanges", s->stamp_every);
	if (sheet->extras->rate_limit && end->shape.sends)
		sheet_warn("the offered rate is %g %s, kept by %s", sheet->extras->rate_limit,
			   (const char *const[]){ "Gb/s", "MiB/s",
						  "messages a second" }[sheet->options->rate_unit],
			   s->tuning.static_rate ? "the adapter" : "pacing");
	if (sheet->options->cpu_util && !shows_cpu(sheet))
		sheet_warn("--cpu_util adds its column only with -D");
}

void sheet_heading(struct sheet *sheet, const struct end *end)
{
	if (sheet_is_full(sheet))
		explain_figures(sheet, end);
	banner_print(sheet, end);
	if (end->shape.test == TEST_BW || end->shape.sends)
		print_header(sheet);
	read_counters(sheet, &end->station->device.port, false);
}

static void put(json_t *row, const char *key, int decimals, double value)
{
	json_object_set_new(row, key, json_sprintf("%.*f", decimals, value));
}

static json_t *new_row(uint64_t size_bytes, uint64_t count)
{
	return json_pack("{sI sI}", "MsgSize", (json_int_t)size_bytes, "n_iterations", (json_int_t)count);
}

static void print_cpu(const struct sheet *sheet, const struct round *round, json_t *row)
{
	if (shows_cpu(sheet))
		put(row, "CPU_util", 2, round->cpu_percent);
	if (shows_cpu(sheet) && sheet_is_full(sheet))
		printf("\t    %-3.2f", round->cpu_percent);
}

static json_t *print_bandwidth(const struct sheet *sheet, const struct round *round, const struct rate *rate)
{
	const struct options *o = sheet->options;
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
	print_cpu(sheet, round, row);
	return row;
}

static void print_direction(const struct sheet *sheet, const struct round *round, const char *whose,
			    const struct rate *rate)
{
	if (sheet_is_full(sheet))
		printf(RULE "\n %s results:%s\n", whose, op_is_atomic(sheet->terms->op) ? "" : " ");
	print_header(sheet);
	json_decref(print_bandwidth(sheet, round, rate));
	putchar('\n');
}

static void check_limits(struct sheet *sheet, const struct rate *rate)
{
	double average = bandwidth_in(sheet->options->gbits, rate->bytes_per_second),
	       mpps = rate->per_second / 1e6;

	if (average < sheet->extras->least_bandwidth)
		error_set(&sheet->verdict, "limit", NULL, "the average at %s, %.2f, is below --limit_bw %g",
			  show_bytes(rate->size_bytes).text, average, sheet->extras->least_bandwidth);
	if (mpps < sheet->extras->least_rate)
		error_set(&sheet->verdict, "limit", NULL,
			  "the message rate at %s, %.6f, is below --limit_msgrate %g",
			  show_bytes(rate->size_bytes).text, mpps, sheet->extras->least_rate);
}

/* Nanoseconds in the unit that times are printed in. */
static double unit_ns(const struct sheet *sheet, const struct end *end)
{
	return sheet->options->cycles ? rdmm_clock_tick_ns(&end->station->clock) : MICROSECOND;
}

static json_t *print_latency(const struct sheet *sheet, const struct end *end, const struct round *round)
{
	static const char *const keys[][2] = { { "t_min", "min" },
					       { "t_max", "max" },
					       { "t_typical", "p50" },
					       { "t_avg", "mean" },
					       { "t_stdev", "stdev" },
					       { "percentile_99", "p99" },
					       { "percentile_99.9", "p99_9" } };
	enum { MEAN = 3 };
	bool timed = sheet->terms->duration_ns;
	uint64_t count = timed ? round->ours.count : sheet->terms->count;
	json_t *row = new_row(round->size_bytes, count);
	double t[ARRAY_SIZE(keys)], unit = unit_ns(sheet, end);

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		put(row, keys[i][0], 2, t[i] = number_at(round->tally.latency, keys[i][1]) / unit);
	if (timed)
		put(row, "tps_average", 2, round->ours.per_second);
	if (sheet->options->output) {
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
	print_cpu(sheet, round, row);
	return row;
}

static void print_list(const struct sheet *sheet, const struct end *end, const uint64_t *ticks, size_t count)
{
	double parts = (double)end->shape.settings->stamp_every * (terms_ping_pong(sheet->terms) ? 2 : 1);
	double scale =
		(sheet->options->cycles ? 1 : rdmm_clock_tick_ns(&end->station->clock) / MICROSECOND) / parts;

	printf("#, %s\n", sheet->options->cycles ? "cycles" : "usec");
	for (size_t i = 0; i < count; i++)
		printf("%zu, %g\n", i + 1, (double)ticks[i] * scale);
}

static int by_value(const void *a, const void *b)
{
	return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void print_lists(struct sheet *sheet, const struct end *end)
{
	const uint64_t *ticks;
	size_t count = sheet->terms->endless ? 0 : end_samples(end, &ticks);

	if (!count)
		return;
	if (sheet->options->unsorted)
		print_list(sheet, end, ticks, count);
	if (sheet->options->sorted) {
		uint64_t *sorted = calloc(count, sizeof *sorted);

		if (!sorted) {
			(void)fail_memory(&sheet->verdict);
			return;
		}
		qsort(memcpy(sorted, ticks, count * sizeof *sorted), count, sizeof *sorted, by_value);
		print_list(sheet, end, sorted, count);
		free(sorted);
	}
	print_header(sheet);
}

static void keep_row(struct sheet *sheet, const struct round *round, json_t *row)
{
	const struct options *o = sheet->options;
	const char *unit = sheet->terms->test == TEST_BW ? (o->gbits ? "Gb/s" : "MiB/s")
			   : o->cycles			 ? "ticks"
							 : "usec";

	if (round->lost)
		put(row, "lost", 0, (double)round->lost);
	if (round->starved)
		json_object_set_new(sheet->details, "starved", json_true());
	json_array_append_new(sheet->rows, row);
	if (json_array_size(sheet->rows) > MAX_SAVED_ROWS)
		json_array_remove(sheet->rows, 0);
	json_object_set_new(sheet->details, "unit", json_string(unit));
	if (round->tally.seconds > 0 && !sheet->terms->sweep)
		json_object_set_new(sheet->details, "window_seconds", figure(round->tally.seconds));
	if (sheet->terms->endless || (!sheet->file.in_place && !sheet->file.is_stdout))
		sheet_save(sheet, &(struct error){ 0 });
}

void sheet_row(struct sheet *sheet, const struct end *end, const struct round *round)
{
	const struct terms *t = sheet->terms;
	struct rate total = round_total(round, &end->shape, terms_counted(t));

	if (round->starved)
		sheet_warn("starved: a thread was kept off its CPU at %s, so the next row understates the "
			   "fabric",
			   show_bytes(round->size_bytes).text);
	print_lists(sheet, end);
	keep_row(sheet, round,
		 t->test == TEST_BW ? print_bandwidth(sheet, round, &total)
				    : print_latency(sheet, end, round));
	putchar('\n'); /* only now does the row leave, so one that was seen has been saved */
	read_counters(sheet, &end->station->device.port, true);
	if (t->test == TEST_BW)
		check_limits(sheet, &total);
	if (sheet->options->report_both && t->bidir && !t->sweep && !t->endless) {
		print_direction(sheet, round, "Local", &round->ours);
		print_direction(sheet, round, "Remote", &round->theirs);
	}
}

void sheet_stopped(const struct sheet *sheet, bool here)
{
	if (sheet_is_full(sheet))
		puts(here ? "\n User stopped traffic" : " Client closed connection");
}

void sheet_closing(const struct sheet *sheet)
{
	if (sheet_is_full(sheet))
		fputs(RULE, stdout);
}

int sheet_close(struct sheet *sheet, struct error *err)
{
	stream_flush(stdout, &sheet->verdict);
	/* A command line that is refused has measured nothing, and leaves an earlier file alone. */
	if (!error_is(err, "usage"))
		sheet_save(sheet, error_held(err) ? err : &sheet->verdict);
	json_decref(sheet->info);
	json_decref(sheet->rows);
	json_decref(sheet->details);
	return error_held(&sheet->verdict) ? error_adopt(err, &sheet->verdict) : 0;
}
