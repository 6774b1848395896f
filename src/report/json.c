/* SPDX-License-Identifier: BSD-2-Clause */
/* The formats --json and --jsonl. */
#include "report/file.h"
#include "report/format.h"
#include "result/result.h"

static void end_document(const struct live_run *run)
{
	json_write_document(run->out, run->result);
}

static int print_document(FILE *out, const struct saved_runs *runs)
{
	return json_write_document(out, runs->comparison ?: json_array_get(runs->sources.results, 0));
}

const struct format json_format = { "json", "Print the result as one JSON document", .end = end_document,
				    .report = print_document, .compare = print_document };

static void print_row(const struct live_run *run, const json_t *row)
{
	json_dumpf(row, run->out, RESULT_JSON_FLAGS);
	fputc('\n', run->out);
}

const struct format jsonl_format = { "jsonl", "Print each row as a line of JSON, as it is measured",
				     .row = print_row };
