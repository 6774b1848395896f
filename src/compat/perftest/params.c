/* SPDX-License-Identifier: BSD-2-Clause */
/* What two ends must agree on, and how they come to. */
#include "compat/perftest/params.h"

#include <stdlib.h>

#define AT(field) .offset = offsetof(struct perftest_params, field)

/* Each is named as a message about a mismatch names it, and travels by that name. */
static const struct option_row fixed[] = {
	{ "test", OPTION_WORD, AT(test), .words = test_names },
	{ "operation", OPTION_WORD, AT(op), .words = op_names },
	{ "--connection", OPTION_WORD, AT(qp_type), .words = connection_names },
	{ "--qp", OPTION_NUMBER, AT(queues), .min = 1, .max = MAX_QUEUES },
	{ "--bidirectional", OPTION_FLAG, AT(bidir) },
	{ "--reversed", OPTION_FLAG, AT(reversed) },
	{ "--rdma_cm", OPTION_FLAG, AT(cm_queues) },
	{ "--mcg", OPTION_FLAG, AT(multicast) },
	{ 0 },
};

static const struct option_row governed[] = {
	{ "--size", OPTION_NUMBER, AT(size_bytes), .min = 1, .max = MAX_MESSAGE_BYTES - 1 },
	{ "--iters", OPTION_NUMBER, AT(count), .min = 2, .max = 100000000000000 },
	{ "--duration", OPTION_NUMBER, AT(duration_ns), UNIT_NS, .max = INT64_MAX },
	{ "--margin", OPTION_NUMBER, AT(margin_ns), UNIT_NS, .max = INT64_MAX },
	{ "--latency_gap", OPTION_NUMBER, AT(gap_ns), UNIT_NS, .max = 3600 * SECOND },
	{ "--all", OPTION_FLAG, AT(sweep) },
	{ "--run_infinitely", OPTION_FLAG, AT(endless) },
	{ "size_given", OPTION_FLAG, AT(size_given) },
	{ "iters_given", OPTION_FLAG, AT(count_given) },
	{ 0 },
};

static const struct option_row *const tables[] = { fixed, governed, NULL };

static enum op op_of(const struct options *o)
{
	if (op_is_atomic(o->tool->op))
		return o->atomic_type == CMP_AND_SWAP ? OP_CMP_SWAP : OP_FETCH_ADD;
	return o->write_imm ? OP_WRITE_IMM : o->send_imm ? OP_SEND_IMM : o->tool->op;
}

uint64_t params_margin_ns(const struct options *o, uint64_t duration_ns)
{
	return duration_ns ? given_or(o->margin_ns, duration_ns / 4 / SECOND * SECOND) : 0;
}

void params_from_options(struct perftest_params *params, const struct options *o)
{
	uint64_t duration_ns = given_or(o->duration_ns, 0);

	*params = (struct perftest_params){
		.test = o->tool->test,
		.op = op_of(o),
		.qp_type = o->multicast ? QP_UD : o->qp_type,
		.queues = o->queues,
		.bidir = o->bidir,
		.reversed = o->reversed,
		.cm_queues = o->cm_queues,
		.multicast = o->multicast,
		.size_bytes = o->sweep ? SWEEP_LAST_BYTES : given_or(o->size_bytes, o->tool->size_bytes),
		.count = given_or(o->count, o->tool->count),
		.duration_ns = duration_ns,
		.margin_ns = o->endless ? 0 : params_margin_ns(o, duration_ns),
		.gap_ns = o->gap_us * MICROSECOND,
		.sweep = o->sweep,
		.endless = o->endless,
		.size_given = o->size_bytes != UNSET && !o->sweep,
		.count_given = o->count != UNSET && !duration_ns && !o->endless,
	};
}

json_t *params_to_json(const struct perftest_params *params)
{
	json_t *json = json_object();

	for (size_t i = 0; tables[i]; i++)
		for_each_option(row, tables[i])
			json_object_set_new(json, row->name, option_to_json(row, params));
	return json;
}

int params_from_json(struct perftest_params *params, const json_t *json, struct error *err)
{
	*params = (struct perftest_params){ 0 };
	for (size_t i = 0; tables[i]; i++)
		for_each_option(row, tables[i])
			if (option_set_json(row, params, json_object_get(json, row->name),
					    &(struct error){ 0 }))
				return fail(err, "protocol", NULL, "the peer gave no usable value for %s",
					    row->name);
	return 0;
}

static int compare(const struct option_row *row, const struct perftest_params *ours,
		   const struct perftest_params *theirs, struct error *err)
{
	json_t *values[] = { option_to_json(row, ours), option_to_json(row, theirs) };
	char *texts[] = { json_dumps(values[0], JSON_ENCODE_ANY), json_dumps(values[1], JSON_ENCODE_ANY) };
	int rc = 0;

	if (!json_equal(values[0], values[1]))
		rc = fail(err, "mismatch", "give both ends the same command and options",
			  "the two ends differ: %s is %s here and %s at the other end", row->name, texts[0],
			  texts[1]);
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		json_decref(values[i]);
		free(texts[i]);
	}
	return rc;
}

/* Where both ends take part in each message, two figures that were both typed cannot both be honoured. */
static int compare_given(const struct perftest_params *ours, const struct perftest_params *theirs,
			 bool we_govern, struct error *err)
{
	bool fits = ours->test == TEST_BW && (ours->size_bytes < theirs->size_bytes) == we_govern;

	if (params_one_sided(ours))
		return 0;
	if (ours->size_given && theirs->size_given && !fits &&
	    compare(option_find(governed, "--size"), ours, theirs, err))
		return -1;
	return ours->count_given && theirs->count_given
		       ? compare(option_find(governed, "--iters"), ours, theirs, err)
		       : 0;
}

int params_settle(struct perftest_params *ours, const struct perftest_params *theirs, bool we_govern,
		  struct error *err)
{
	struct perftest_params alike = *theirs;

	if (op_is_atomic(ours->op) && op_is_atomic(theirs->op))
		alike.op = ours->op;
	for_each_option(row, fixed)
		if (compare(row, ours, &alike, err))
			return -1;
	if (compare_given(ours, theirs, we_govern, err))
		return -1;
	if (we_govern)
		return 0;
	*ours = *theirs;
	if (ours->duration_ns && ours->duration_ns <= 2 * ours->margin_ns)
		return fail(err, "mismatch", NULL,
			    "the other end's --duration is not more than twice --margin");
	return 0;
}
