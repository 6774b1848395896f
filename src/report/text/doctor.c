/* SPDX-License-Identifier: BSD-2-Clause */
/* The doctor's checks as text: for each host its faults with their remedies, and one line for the rest. */
#include "report/expect.h"
#include "report/outcome.h"
#include "report/rows.h"
#include "report/text.h"

static void print_line(FILE *out, const char *verdict, const char *step, const char *text)
{
	fprintf(out, "  %-4s %-12s %s\n", verdict, step, text);
}

static void print_fault(FILE *out, const json_t *row)
{
	print_line(out, row_check_verdict(row), label_at(row, "step").text, label_at(row, "message").text);
	if (*text_at(row, "remedy"))
		print_line(out, "", "", label_of("remedy: %s", text_at(row, "remedy")).text);
}

/* What is said in a few lines of a host's other checks. */
struct rest {
	size_t passed;
	json_t *steps;	  /* that passed, as keys */
	json_t *left_out; /* for each reason, the devices */
};

static void add_to_rest(struct rest *rest, const json_t *row)
{
	if (flag_at(row, "left_out")) {
		append_at(rest->left_out, text_at(row, "message"),
			  json_string(*text_at(row, "device") ? text_at(row, "device") : "rdma_cm"));
	} else if (flag_at(row, "passed")) {
		rest->passed++;
		json_object_set_new(rest->steps, text_at(row, "step"), json_true());
	}
}

static void print_rest(FILE *out, const struct rest *rest)
{
	struct label steps = { "" };

	for_each_member(reason, devices, rest->left_out)
		print_line(out, "-", "left out",
			   label_of("%s: %s", list_label(devices, ", ").text, reason).text);
	for (const char *step = next_key(rest->steps, NULL); step; step = next_key(rest->steps, step))
		label_join(&steps, ", ", step);
	if (rest->passed)
		print_line(out, "ok",
			   label_of("%zu check%s", rest->passed, rest->passed == 1 ? "" : "s").text,
			   steps.text);
}

/* What was not checked is listed later, and needs no heading. */
static bool is_of_end(const json_t *row, const json_t *first)
{
	return json_equal(json_object_get(row, "end"), json_object_get(first, "end")) ||
	       flag_at(row, "not_checked");
}

/* Prints the rows from @first that are of one host, or of the path, and returns the index of the next. */
static size_t print_end(FILE *out, const json_t *result, size_t first)
{
	const json_t *leader = item_at(result, "results", first), *row = leader;
	struct rest rest = { 0, json_object(), json_object() };
	size_t at = first;

	fprintf(out, "%s%s\n", first ? "\n" : "", list_label(json_object_get(leader, "hosts"), " and ").text);
	do {
		bool is_quiet =
			flag_at(row, "passed") || flag_at(row, "left_out") || flag_at(row, "not_checked");

		if (is_quiet)
			add_to_rest(&rest, row);
		else
			print_fault(out, row);
		row = item_at(result, "results", ++at);
	} while (row && is_of_end(row, leader));
	print_rest(out, &rest);
	json_decref(rest.steps);
	json_decref(rest.left_out);
	return at;
}

/* What was not checked follows, as for any command. */
static void doctor_closing(FILE *out, const json_t *result)
{
	json_auto_t *findings = expect_other_findings(result);
	size_t faults = json_array_size(findings);

	for (size_t at = 0; at < count_at(result, "results");)
		at = print_end(out, result, at);
	if (faults)
		fprintf(out, "\n%zu %s found.\n", faults, faults == 1 ? "fault was" : "faults were");
	else if (count_at(result, "not_judged"))
		fputs("\nNot everything was checked. The rest has no fault.\n", out);
	else if (!result_has_error(result))
		fputs("\nNo fault was found.\n", out);
}

const struct view doctor_view = { .closing = doctor_closing };
