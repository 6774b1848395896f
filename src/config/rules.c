/* SPDX-License-Identifier: BSD-2-Clause */
/* The rules that span options. */
#include "config/settings.h"

static int conflict(const char *why, struct error *err)
{
	return fail(err, "usage", NULL, "%s", why);
}

static int check_posting(const struct settings *s, struct error *err)
{
	if (s->batch > s->depth)
		return conflict("--batch is more than --depth", err);
	if (s->depth != UNSET && s->depth % s->batch)
		return conflict("--depth must be a multiple of --batch", err);
	if (s->signal_every == UNSET)
		return 0;
	if (s->signal_every > s->depth)
		return conflict("--signal-every is more than --depth, so no completion would ever come", err);
	if (s->signal_every % s->batch && s->batch % s->signal_every)
		return conflict("one of --batch and --signal-every must be a multiple of the other", err);
	return 0;
}

static int check_cm(const struct settings *s, struct error *err)
{
	const char *chosen = s->mtu != UNSET	    ? "--mtu"
			     : s->pkey != UNSET	    ? "--pkey"
			     : s->sl		    ? "--sl"
			     : s->flow_labels.count ? "--flow-label"
						    : NULL;

	if (s->qp_type == QP_UC)
		return conflict("--cm cannot go with --qp-type uc", err);
	if (chosen)
		return fail(err, "usage", NULL, "%s cannot go with --cm, which chooses the path itself",
			    chosen);
	return 0;
}

static int check_mix(const struct settings *s, struct error *err)
{
	uint64_t total = 0, least = UINT16_MAX;

	for (unsigned i = 0; i < s->mix.count; i++) {
		total += WEIGHT_OF(s->mix.item[i]);
		least = MIN(least, WEIGHT_OF(s->mix.item[i]));
	}
	if (s->mix.count && s->sizes.count)
		return conflict("give --size or --mix, not both", err);
	if (s->mix.count && s->qp_type != QP_RC)
		return conflict("--mix needs --qp-type rc, since the size of a lost message is not known",
				err);
	return total > least * 1000 ? conflict("--mix: each weight must be at least a thousandth of all", err)
				    : 0;
}

static int check_workload(const struct settings *s, struct error *err)
{
	if (s->forever && (s->count != UNSET || s->time_ns != UNSET))
		return conflict("--forever cannot go with --count or --time", err);
	if (s->interval_ns != UNSET && s->bidir)
		return conflict(
			"--interval cannot go with --bidir, since one end cannot see the other's writes land",
			err);
	if (s->registrations != UNSET && s->registrations % given_or(s->queues, s->threads))
		return conflict("--registrations must be a multiple of --queues, which is at least --threads",
				err);
	if (s->sge > 1 && s->post_api == POST_WR)
		return conflict("--sge posts through ibv_post_send, so it cannot go with --post-api wr", err);
	if (s->srq && (s->verify || s->working_set != UNSET || s->registrations != UNSET))
		return conflict("--srq cannot go with --verify, --working-set or --registrations, which "
				"place each queue's messages",
				err);
	if (s->load && s->cm && s->load_sl != UNSET)
		return conflict("--load-sl cannot go with --cm, which chooses the path itself", err);
	if (!s->load && (s->load_tclass != UNSET || s->load_sl != UNSET))
		return conflict("--load-tclass and --load-sl need --load", err);
	if (s->load && s->threads == LIST_MAX)
		return conflict("--load needs a thread of its own, and --threads leaves none", err);
	return check_mix(s, err);
}

static int check_open_loop(const struct settings *s, struct error *err)
{
	const char *other = s->qp_type != QP_RC	      ? "an unreliable --qp-type"
			    : s->verify		      ? "--verify"
			    : s->events		      ? "--events"
			    : s->stamp_every != UNSET ? "--stamp-every"
						      : NULL;

	return other ? fail(err, "usage", NULL, "latency at a --rate cannot go with %s", other) : 0;
}

int settings_check_flow(const struct settings *s, bool latency, bool scheduled, bool loaded,
			struct error *err)
{
	if (s->pace != PACE_EVEN && !scheduled)
		return conflict("--pace needs --rate", err);
	if (loaded && !(latency && s->load))
		return conflict("a loaded flow needs lat and --load", err);
	if (!latency)
		return 0;
	if (s->mix.count || s->batch > 1 || s->bidir)
		return conflict("--mix, --batch and --bidir are for bw", err);
	if (s->depth != UNSET && !scheduled)
		return conflict("--depth needs --rate, without which latency is of one message at a time",
				err);
	return scheduled ? check_open_loop(s, err) : 0;
}

int settings_check(const struct settings *s, struct error *err)
{
	if (s->count != UNSET && s->time_ns != UNSET)
		return conflict("give --count or --time, not both", err);
	if (s->bidir && s->reverse)
		return conflict("give --bidir or --reverse, not both", err);
	if (s->threads > s->queues)
		return conflict("--threads is more than --queues", err);
	if (s->mtu != UNSET && !powerof2(s->mtu))
		return conflict("--mtu must be 256, 512, 1024, 2048 or 4096", err);
	if (s->credits && s->qp_type != QP_RC)
		return conflict("--credits needs --qp-type rc", err);
	return check_posting(s, err) ?: check_workload(s, err) ?: s->cm ? check_cm(s, err) : 0;
}
