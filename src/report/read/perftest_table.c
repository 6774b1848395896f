/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads the tables that perftest prints, from a log that may hold many runs and other text. */
#include "report/read/perftest_table.h"

#include "report/outcome.h"
#include "report/read/check.h"
#include "report/read/perftest.h"

#include <ctype.h>
#include <stdio.h>

enum { LINE_BYTES = 1024, MOST_COLUMNS = 9 };

/* A kind of table, known by a word of its heading. Columns beyond these are ignored. */
static const struct table_layout {
	const char *mark;
	size_t last_decimals; /* of the last column, which shows whether a line is whole */
	const char *columns[MOST_COLUMNS + 1];
} layouts[] = {
	{ "#sl", 6, { "MsgSize", "sl", "n_iterations", "BW_peak", "BW_average", "MsgRate" } },
	{ "MsgRate", 6, { "MsgSize", "n_iterations", "BW_peak", "BW_average", "MsgRate" } },
	{ "99.9%",
	  2,
	  { "MsgSize", "n_iterations", "t_min", "t_max", "t_typical", "t_avg", "t_stdev", "percentile_99",
	    "percentile_99.9" } },
	{ "tps", 2, { "MsgSize", "n_iterations", "t_avg", "tps_average" } },
};

struct table_reader {
	const char *name;
	struct error *err;
	size_t line;
	json_t *result;
	json_t *seen; /* each row that has been taken, as text, with the line of its heading */

	/* Of the run that is being read. */
	json_t *info;
	size_t banner_line, heading_line;  /* 0 for none */
	const struct table_layout *layout; /* NULL outside a table */
	const char *unit;
	size_t rows;
	bool endless; /* its rows may be those of --run_infinitely, which has no closing rule */
	bool ignored; /* the tables of --report-both, which only split the sum */
};

static int refuse(const struct table_reader *r, const char *why)
{
	return fail(r->err, "usage", NULL, "%.300s: line %zu: %s", r->name, r->line, why);
}

/* Whether the table that is being read still needs its closing line of dashes. */
static bool is_left_open(const struct table_reader *r)
{
	return r->layout && r->banner_line && !r->endless;
}

static void end_run(struct table_reader *r)
{
	if (r->banner_line && !r->rows)
		result_warn_of(r->result, "no_rows", NULL, "the test that starts at line %zu has no results",
			       r->banner_line);
	if (r->banner_line && (!r->rows || is_left_open(r)))
		not_judged_add(r->result, "unfinished", "run that test again, or take it out of the log",
			       sentence("the test that starts at line %zu did not finish", r->banner_line));
	json_object_clear(r->info);
	*r = (struct table_reader){ r->name, r->err, r->line, r->result, r->seen, r->info };
}

static bool is_title(const char *line)
{
	size_t length = strlen(line);

	return length > 5 && strcmp(line + length - 5, " Test") == 0 &&
	       (strstr(line, " BW ") || strstr(line, " Latency "));
}

/* A banner's line has up to two facts. The file's key for one is its label with underscores. */
static void take_facts(struct table_reader *r, const char *line)
{
	static const char *const labels[] = {
		"Dual-port", "Device",	       "Number of qps", "Connection type", "Using SRQ",
		"TX depth",  "RX depth",       "Mtu",		"CQ Moderation",   "GID index",
		"Post List", "Outstand reads", "TOS",		"rdma_cm QPs",	   "Max inline data",
	};

	if (strstr(line, "Test with events"))
		json_object_set_new(r->info, "Test with events", json_true());
	for (size_t i = 0; i < ARRAY_SIZE(labels) && !strstr(line, "Recv Post List"); i++) {
		const char *found = strstr(line, labels[i]);
		char key[32], value[128];

		if (!found || sscanf(found + strlen(labels[i]), " : %127[^[ \t]", value) != 1)
			continue;
		for (char *at = TEXT_COPY(key, labels[i]); (at = strpbrk(at, " -"));)
			*at = '_';
		json_object_set_new(r->info, key, perftest_value(value));
	}
}

static int take_heading(struct table_reader *r, const char *line)
{
	r->heading_line = r->line;
	r->unit = strstr(line, "Gb/sec") ? "Gb/sec" : "MiB/sec";
	for (r->layout = layouts; r->layout < layouts + ARRAY_SIZE(layouts); r->layout++)
		if (strstr(line, r->layout->mark))
			return 0;
	return refuse(r, "this heading is cut short, or is not one of perftest's");
}

/* A log of both ends has each row twice, and a copy would pass for a repeat with no noise. */
static bool is_copy(const struct table_reader *r, const json_t *values)
{
	struct label key = label_of("%s %s", value_label(values).text, text_at(r->info, "test"));
	size_t first = json_integer_value(json_object_get(r->seen, key.text));

	if (!first)
		json_object_set_new(r->seen, key.text, json_integer((json_int_t)r->heading_line));
	return first && first != r->heading_line;
}

static int take_row(struct table_reader *r, char *line)
{
	json_auto_t *values = json_pack("{ss}", "unit", r->unit);
	const char *why = NULL, *word = "";
	char *rest;

	for (const char *const *key = r->layout->columns; *key && word; key++, line = NULL)
		if ((word = strtok_r(line, " \t", &rest)))
			json_object_set_new(values, *key, perftest_value(word));
	if (!word || (!strchr(word, ',') && strlen(strchrnul(word, '.')) <= r->layout->last_decimals))
		why = "this row is cut short";
	else if (!is_copy(r, values))
		why = perftest_add_row(r->result, r->info, values);
	r->endless = json_object_get(values, "BW_peak") && !number_at(values, "BW_peak");
	r->rows++;
	return why ? refuse(r, why) : 0;
}

/* Other programs' lines may start with a digit too, but not with a whole word of digits. */
static bool is_row(const char *line)
{
	const char *after = line + strspn(line, "0123456789");

	return after > line && (!*after || isspace((unsigned char)*after));
}

static int take_line(struct table_reader *r, char *line)
{
	if (is_title(line)) {
		end_run(r);
		r->banner_line = r->line;
		json_object_set_new(r->info, "test", text_to_json(line));
	} else if (strncmp(line, "#bytes", 6) == 0) {
		return r->ignored ? 0 : take_heading(r, line);
	} else if (strncmp(line, "#, cycles", 9) == 0) {
		return refuse(r, "these times are in cycles (-C), and the rate of the clock is not given");
	} else if (strncmp(line, "-----", 5) == 0) {
		r->layout = r->rows ? NULL : r->layout;
	} else if (strstr(line, "Local results")) {
		r->ignored = true;
	} else if (r->layout) {
		return is_row(line) ? take_row(r, line) : 0;
	} else if (r->banner_line && !r->heading_line) {
		take_facts(r, line);
	}
	return 0;
}

json_t *perftest_read_tables(const char *name, const char *text, struct error *err)
{
	json_auto_t *seen = json_object(), *info = json_object();
	struct table_reader r = { name, err, 0, result_of_rows("perftest"), seen, info };
	char line[LINE_BYTES];

	while (*text && !error_held(err)) {
		text = perftest_next_line(text, line, sizeof line);
		r.line++;
		take_line(&r, text_strip(line, ""));
	}
	if (!r.rows)
		refuse(&r, "the file ends before a row of results: it is cut short, or the test failed");
	else if (is_left_open(&r))
		refuse(&r, "the file is cut short: the table has no closing line of dashes");
	return perftest_finish(r.result, err);
}
