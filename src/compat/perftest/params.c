/* SPDX-License-Identifier: BSD-2-Clause */
/* What two ends must agree on, and how they come to. */
#include "compat/perftest/params.h"

static enum op op_of(const struct options *o)
{
	if (op_is_atomic(o->tool->op))
		return o->atomic_type == CMP_AND_SWAP ? OP_CMP_SWAP : OP_FETCH_ADD;
	if (o->write_imm)
		return OP_WRITE_IMM;
	return o->send_imm ? OP_SEND_IMM : o->tool->op;
}

uint64_t params_margin_ns(const struct options *o, const struct perftest_params *p)
{
	return p->duration_ns && !p->endless ? given_or(o->margin_ns, p->duration_ns / 4 / SECOND * SECOND)
					     : 0;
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
		.validates = o->validates,
		.tx_depth = o->validates ? given_or(o->tx_depth, o->tool->depth) : 0,
		.size_bytes = o->sweep ? SWEEP_LAST_BYTES : given_or(o->size_bytes, o->tool->size_bytes),
		.count = given_or(o->count, o->tool->count),
		.duration_ns = duration_ns,
		.gap_ns = o->gap_us * MICROSECOND,
		.sweep = o->sweep,
		.endless = o->endless,
		.size_given = o->size_bytes != UNSET && !o->sweep,
		.count_given = o->count != UNSET && !duration_ns && !o->endless,
	};
	params->margin_ns = params_margin_ns(o, params);
}

/* Where both ends take part in each message, two figures that were both typed cannot both be honoured. */
void params_follow(struct perftest_params *ours, const struct perftest_params *theirs)
{
	const struct perftest_params typed = *ours;
	bool fits = typed.test == TEST_BW && typed.size_bytes >= theirs->size_bytes;

	*ours = *theirs;
	if (params_one_sided(ours))
		return;
	if (typed.size_given && theirs->size_given && !fits)
		ours->size_bytes = typed.size_bytes;
	if (typed.count_given && theirs->count_given)
		ours->count = typed.count;
}

bool params_replace_typed(const struct perftest_params *now, const struct perftest_params *typed)
{
	return (typed->size_given && typed->size_bytes != now->size_bytes) || (typed->sweep && !now->sweep) ||
	       (typed->count_given && (typed->count != now->count || !params_counted(now))) ||
	       (typed->duration_ns && typed->duration_ns != now->duration_ns) ||
	       (typed->endless && !now->endless);
}
