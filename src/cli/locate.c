/* SPDX-License-Identifier: BSD-2-Clause */
/* The command locate. */
#include "cli/fabric_files.h"
#include "cli/locate_url.h"
#include "cli/output.h"
#include "fabric/describe.h"
#include "fabric/in_result.h"
#include "fabric/matrices.h"
#include "fabric/read/read.h"
#include "fabric/read/slurm.h"
#include "report/outcome.h"
#include "report/read/read.h"

struct locate_request {
	struct output output;
	struct fabric_files files;
	struct url_request url;
	struct topology topology;
	const char *source;
	json_t *saved;
};

/* What location, or a threshold of that run, has said is said anew or not at all. */
static bool is_carried_over(const json_t *entry, const struct topology *topology)
{
	static const char *const dropped[] = { "slow_cable",  "slow_switch", "threshold",      "not_joined",
					       "unconfirmed", "unexplained", "missing_routes", NULL };

	if (topology->has_routes && text_is(entry, "code", "unused_cables"))
		return false;
	return text_find(dropped, text_at(entry, "kind")) < 0 &&
	       text_find(dropped, text_at(entry, "code")) < 0;
}

static void carry_over(json_t *result, const json_t *saved, const struct topology *topology)
{
	json_object_set(result, "ends", json_object_get(saved, "ends"));
	json_object_update_new(result, json_pack("{sO* sO*}", "left_out", json_object_get(saved, "left_out"),
						 "cover", json_object_get(saved, "cover")));
	json_array_extend(json_object_get(result, "results"), json_object_get(saved, "results"));
	for_each_at(finding, saved, "findings")
		if (is_carried_over(finding, topology))
			append_at(result, "findings", json_incref(finding));
	for_each_at(finding, saved, "replaced")
		if (json_is_object(finding))
			append_at(result, "findings", json_incref(finding));
	for_each_at(entry, saved, "not_judged")
		if (is_carried_over(entry, topology))
			append_at(result, "not_judged", json_incref(entry));
	if (result_has_error(saved) || *result_unfinished(saved).text)
		not_judged_add(result, "unfinished", "run it again",
			       sentence("the run ended early, so links may be missing"));
}

static int read_saved(struct locate_request *r, struct error *err)
{
	bool any_matrix = false;

	r->saved = result_read(r->source, err);
	if (!r->saved)
		return -1;
	for_each_row(row, r->saved)
		any_matrix |= row_has_pairs(row);
	if (!any_matrix)
		return fail(err, "usage", "save one with 'rdmameter cluster --output FILE'",
			    "%.300s has no matrix of pairs: it is not a result of cluster, or only of incast "
			    "or all-to-all",
			    result_name(r->source));
	if (r->files.topology)
		return 0;
	if (topology_from_ends(&r->topology, json_object_get(r->saved, "ends"), err))
		return -1;
	if (!r->topology.switch_count && json_object_get(r->saved, "topology"))
		return fail(err, "usage", NULL, "that run had --topology, so locate needs it too");
	return 0;
}

static int locate_saved(struct locate_request *r, struct link_counts *counts, struct error *err)
{
	json_t *result = r->output.result;
	struct fabric fabric;

	carry_over(result, r->saved, &r->topology);
	fabric_join(&fabric, &r->topology, json_object_get(result, "ends"));
	fabric_to_result(result, &fabric);
	int rc = locate_in_result(result, &fabric, NULL, counts, err);

	fabric_close(&fabric);
	/* The matrices are large, and only the page that is made from a saved file needs them. */
	if (!r->output.pattern)
		json_array_clear(json_object_get(result, "results"));
	return rc;
}

static void locate_and_show(struct locate_request *r, struct error *err)
{
	struct link_counts counts;

	if (r->saved ? locate_saved(r, &counts, err)
		     : locate_url(r->source, &r->url, &r->topology, r->output.result, &counts, err))
		return;
	json_t *row = row_new("locate", json_object(), 0);

	if (!counts.links)
		not_judged_add(r->output.result, "unmeasured", NULL, sentence("no link has a figure"));
	object_add(row, "{sI sI}", "links", (json_int_t)counts.links, "bad", (json_int_t)counts.bad);
	append_at(r->output.result, "results", row);
	output_row(&r->output, row, err);
}

static int prepare(struct locate_request *r, const struct command *command, char **argv, struct error *err)
{
	const struct option_group groups[] = { { "Options", fabric_file_options, &r->files },
					       { NULL, output_options, &r->output },
					       { "With a URL", url_options, &r->url },
					       { 0 } };
	struct texts operands;

	if (command_parse(command, argv, groups, &operands, 1, err))
		return -1;
	if (!operands.count)
		return fail(err, "usage", "save one with 'rdmameter cluster --output FILE'",
			    "locate needs a RESULT, or the URL of Prometheus");
	r->source = operands.item[0];
	if (topology_read(&r->topology, r->files.topology, r->files.routes, err))
		return -1;
	if (!is_url(r->source) && (url_options_unused(&r->url, err) || read_saved(r, err)))
		return -1;
	return output_open(&r->output, &locate_view, argv, err);
}

static int run(const struct command *command, char **argv)
{
	struct locate_request r = { 0 };
	struct error err = { 0 };
	int status;

	if (prepare(&r, command, argv, &err)) {
		status = command_finish(&err);
	} else {
		locate_and_show(&r, &err);
		status = output_close(&r.output, &err);
	}
	topology_close(&r.topology);
	json_decref(r.saved);
	return status;
}

const struct command locate_command = {
	"locate", "RESULT|URL", "The faulty cables, switches and hosts in a cluster's result, or from watch",
	run
};
