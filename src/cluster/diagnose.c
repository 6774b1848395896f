/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The worst link that nothing yet explains is tested again, alone. If it is still bad, each of its
 * hosts is tested with sound partners. A host that is bad with all of them takes the blame, which
 * explains its other links too; only if neither is, is it the pair's. A starved run can clear a link,
 * but never counts against one.
 */
#include "cluster/diagnose.h"

#include <math.h>
#include <stdlib.h>

enum { SLOW_TRIES = 3, DEAD_TRIES = 2, STARVED_TRIES = 6 };
enum mark { MARK_SLOW = 1, MARK_DEAD = 2 };

struct suspect {
	struct hop hop;
	float figure;
	float rank; /* the lowest is heard first */
};

/* What this hearing has learnt of a host. */
struct file {
	bool examined[WAY_COUNT], reached;
	bool blamed_before;
	float level[WAY_COUNT]; /* its merit, in a direction in which it was found slow; otherwise 1 */
};

struct diagnose_ctx {
	const struct diagnosis *diagnosis;
	const struct link_stats *link_stats;
	struct file *files;
	float standard; /* for a link alone; 0 until it is needed */
	bool adjourned; /* there can be no more tests, and so no more blame */
	bool starved;	/* it is adjourned for this suspect alone */
};

int blame_open(struct blame *blame, uint32_t size, struct error *err)
{
	*blame = (struct blame){ calloc(size, size), size };
	return blame->marks ? 0 : fail_memory(err);
}

void blame_close(struct blame *blame)
{
	free(blame->marks);
	blame->marks = NULL;
}

static uint8_t *marks_of(const struct blame *blame, uint32_t a, uint32_t b)
{
	return &blame->marks[(size_t)MIN(a, b) * blame->size + MAX(a, b)];
}

bool blame_rules_out(const struct blame *b, struct hop hop)
{
	return (*marks_of(b, hop.from, hop.to) | *marks_of(b, hop.from, hop.from) |
		*marks_of(b, hop.to, hop.to)) &
	       MARK_DEAD;
}

bool blame_lost_host(struct blame *blame, uint32_t host)
{
	bool known = *marks_of(blame, host, host) & MARK_DEAD;

	*marks_of(blame, host, host) |= MARK_DEAD;
	return !known;
}

/* Measures until a run is not starved, or reaches the merit @enough although it is. Otherwise it adjourns. */
static float retest(struct diagnose_ctx *c, struct hop hop, bool suspect, double enough)
{
	float standard = c->standard ?: c->link_stats->median;

	for (int tries = 1; !c->adjourned; tries++) {
		bool starved = false;
		float figure = c->diagnosis->retest(c->diagnosis->context, hop, suspect, &starved);

		c->adjourned = figure == CELL_UNTRIED;
		if (!starved || (figure > 0 && merit_against(c->link_stats, figure, standard) >= enough))
			return figure;
		if (tries == STARVED_TRIES)
			c->adjourned = c->starved = true;
	}
	return CELL_UNTRIED;
}

static void resume_if_starved(struct diagnose_ctx *c)
{
	if (c->starved)
		c->adjourned = c->starved = false;
}

static void add_fault(struct diagnose_ctx *c, struct cause cause)
{
	*marks_of(c->diagnosis->blame, cause.host, cause.other == NOBODY ? cause.host : cause.other) |=
		cause.unreachable ? MARK_DEAD : MARK_SLOW;
	cause.standard = c->standard;
	c->diagnosis->add_fault(c->diagnosis->context, &cause);
}

/* The share of @host's links in @way that were bad, leaving out the one with @except. */
static double bad_share(const struct link_stats *s, uint32_t host, enum way way, uint32_t except)
{
	const struct host_stats *record = &s->records[host][way];
	float excepted = except == NOBODY ? CELL_UNTRIED : link_stats_figure(s, hop_of(host, way, except));
	uint32_t tried = record->measured + record->failed - (excepted != CELL_UNTRIED);
	uint32_t bad =
		record->slow + record->failed - (excepted == CELL_FAILED || link_stats_is_slow(s, excepted));

	return tried ? (double)bad / tried : 1;
}

/* How unfit @partner is to try @host with; from 1 on, it will not do. */
static double unfitness(const struct diagnose_ctx *c, uint32_t host, enum way way, uint32_t partner)
{
	const struct link_stats *s = c->link_stats;
	struct hop hop = hop_of(host, way, partner);
	double share = bad_share(s, partner, !way, host);
	float figure = link_stats_figure(s, hop);

	if (*marks_of(c->diagnosis->blame, host, partner) || c->files[partner].blamed_before ||
	    *marks_of(c->diagnosis->blame, partner, partner) & MARK_DEAD ||
	    c->files[partner].level[!way] < 1 || share > 0.5)
		return 1;
	/* One with which it has done well is the likeliest to clear it. */
	return share / 2 + (figure == CELL_FAILED ? 0.6 : link_stats_is_slow(s, figure) ? 0.3 : 0);
}

/* Up to SLOW_TRIES of the soundest hosts, but not @accuser. Returns how many. */
static unsigned choose_partners(const struct diagnose_ctx *c, uint32_t host, enum way way, uint32_t accuser,
				uint32_t *partners)
{
	uint32_t size = c->link_stats->matrix->size;
	double scores[SLOW_TRIES + 1];
	unsigned count = 0;

	for (uint32_t step = 1; step < size; step++) {
		uint32_t partner = (host + step) % size;
		double score = partner == accuser ? 1 : unfitness(c, host, way, partner);
		unsigned at = count;

		if (score >= 1)
			continue;
		for (; at && scores[at - 1] > score; at--) {
			scores[at] = scores[at - 1];
			partners[at] = partners[at - 1];
		}
		scores[at] = score;
		partners[at] = partner;
		count = MIN(count + 1, SLOW_TRIES);
	}
	return count;
}

/*
 * A link alone may be slower than among others, as when idle CPUs sleep. So suspects are held
 * to the worst of a few sound links alone, if that is worse than the median.
 */
static void set_standard(struct diagnose_ctx *c)
{
	const struct link_stats *s = c->link_stats;
	unsigned controls = 0;

	c->standard = c->diagnosis->contended ? 0 : s->median;
	for (uint32_t from = 0; from < s->matrix->size && controls < SLOW_TRIES; from++) {
		uint32_t to = 0;

		while (to < s->matrix->size &&
		       merit_of(s, link_stats_figure(s, (struct hop){ from, to })) < 1)
			to++;
		if (to == s->matrix->size)
			continue;
		float figure = retest(c, (struct hop){ from, to }, false, c->standard ? 1 : INFINITY);

		resume_if_starved(c);
		controls++;
		if (figure > 0 && (!c->standard || merit_against(s, figure, c->standard) < 1))
			c->standard = figure;
	}
	c->standard = c->standard ?: s->median;
}

/* Tries @host with each of @others in turn. Returns the median if it is below @limit every time, or 0. */
static float stays_slow(struct diagnose_ctx *c, uint32_t host, enum way way, const uint32_t *others,
			unsigned count, double limit)
{
	float figures[SLOW_TRIES];
	size_t measured = 0;

	if (!c->standard)
		set_standard(c);
	for (unsigned i = 0; i < SLOW_TRIES && count; i++) {
		figures[measured] = retest(c, hop_of(host, way, others[i % count]), true, limit);
		if (c->adjourned || merit_against(c->link_stats, figures[measured], c->standard) >= limit)
			return 0;
		measured += figures[measured] > 0;
	}
	return median_of(figures, measured, c->link_stats->lower_is_better);
}

/* A host near the limit makes many links fail by a little. It is then one cause, if it is half way there. */
static float examine(struct diagnose_ctx *c, uint32_t host, enum way way, uint32_t accuser)
{
	const struct link_stats *s = c->link_stats;
	const struct host_stats *record = &s->records[host][way];
	bool many = record->slow > 1 && record->slow >= record->measured / 8;
	uint32_t partners[SLOW_TRIES + 1];

	if (c->files[host].examined[way] || c->files[host].blamed_before)
		return 0;
	float figure = stays_slow(c, host, way, partners, choose_partners(c, host, way, accuser, partners),
				  many ? sqrt(s->limit) : s->limit);

	c->files[host].examined[way] = !c->adjourned;
	/* Under contention its first figures are shares, and say nothing of what to expect of each link. */
	if (figure)
		c->files[host].level[way] =
			c->diagnosis->contended ? 0 : (float)MIN(merit_of(s, record->median), sqrt(s->limit));
	return figure;
}

static void try_host(struct diagnose_ctx *c, uint32_t host, enum way way, uint32_t accuser)
{
	struct cause cause = { .host = host, .other = NOBODY };

	cause.figures[way] = examine(c, host, way, accuser);
	if (!cause.figures[way])
		return;
	if (c->link_stats->records[host][!way].slow)
		cause.figures[!way] = examine(c, host, !way, NOBODY);
	add_fault(c, cause);
}

/* The least merit that @hop should have, given what its hosts are to blame for. */
static double least_merit(const struct diagnose_ctx *c, struct hop hop)
{
	const struct file *sender = &c->files[hop.from], *receiver = &c->files[hop.to];

	if (*marks_of(c->diagnosis->blame, hop.from, hop.to) || blame_rules_out(c->diagnosis->blame, hop) ||
	    sender->blamed_before || receiver->blamed_before)
		return 0;
	return c->link_stats->limit * sender->level[WAY_SENDING] * receiver->level[WAY_RECEIVING];
}

static bool unexplained(const struct diagnose_ctx *c, struct hop hop, float figure)
{
	return figure > 0 && merit_of(c->link_stats, figure) < least_merit(c, hop);
}

/* Returns false if the link is as it should be when alone. */
static bool try_slow_link(struct diagnose_ctx *c, struct hop hop, float figure)
{
	struct hop back = { hop.to, hop.from };
	struct cause cause = { .host = hop.from, .other = hop.to };
	float alone = stays_slow(c, hop.from, WAY_SENDING, &hop.to, 1, least_merit(c, hop));

	if (!alone)
		return false;
	try_host(c, hop.from, WAY_SENDING, hop.to);
	try_host(c, hop.to, WAY_RECEIVING, hop.from);
	if (c->adjourned || !unexplained(c, hop, figure) ||
	    merit_against(c->link_stats, alone, c->standard) >= least_merit(c, hop))
		return true;
	cause.figures[WAY_SENDING] = alone;
	if (unexplained(c, back, link_stats_figure(c->link_stats, back)))
		cause.figures[WAY_RECEIVING] =
			stays_slow(c, hop.from, WAY_RECEIVING, &hop.to, 1, least_merit(c, back));
	add_fault(c, cause);
	return true;
}

static bool is_dead(struct diagnose_ctx *c, uint32_t host, uint32_t accuser)
{
	uint32_t partners[SLOW_TRIES + 1];
	unsigned count =
		c->files[host].reached ? 0 : choose_partners(c, host, WAY_SENDING, accuser, partners);

	for (unsigned i = 0; i < MIN(count, DEAD_TRIES) && !c->files[host].reached; i++)
		c->files[host].reached = retest(c, hop_of(host, WAY_SENDING, partners[i]), true, 0) > 0 &&
					 retest(c, hop_of(host, WAY_RECEIVING, partners[i]), true, 0) > 0;
	return count && !c->files[host].reached && !c->adjourned;
}

/* Returns the link's new cell. */
static float try_failed_link(struct diagnose_ctx *c, struct hop hop)
{
	float figure = retest(c, hop, true, 0);

	for (enum way way = 0; way < WAY_COUNT && figure == CELL_FAILED; way++) {
		struct hop turned = hop_of(hop.from, way, hop.to);

		if (is_dead(c, turned.from, turned.to))
			add_fault(c, (struct cause){ true, turned.from, NOBODY });
	}
	if (figure == CELL_FAILED && !c->adjourned && !blame_rules_out(c->diagnosis->blame, hop))
		add_fault(c, (struct cause){ true, hop.from, hop.to });
	return figure;
}

static void hear(struct diagnose_ctx *c, struct suspect suspect, struct leftovers *leftovers)
{
	bool undecided = false;

	if (suspect.figure == CELL_FAILED && !blame_rules_out(c->diagnosis->blame, suspect.hop)) {
		suspect.figure = try_failed_link(c, suspect.hop);
		if (suspect.figure > 0 && !leftovers->recovered++)
			leftovers->first_recovered = suspect.hop;
		undecided = c->adjourned && !blame_rules_out(c->diagnosis->blame, suspect.hop);
	}
	if (unexplained(c, suspect.hop, suspect.figure)) {
		if (!try_slow_link(c, suspect.hop, suspect.figure) && !c->adjourned)
			leftovers->cleared++;
		undecided = c->adjourned && unexplained(c, suspect.hop, suspect.figure);
	}
	leftovers->starved += undecided && c->starved;
	leftovers->untested += undecided && !c->starved;
	resume_if_starved(c);
}

static int by_rank(const void *a, const void *b)
{
	float first = ((const struct suspect *)a)->rank, second = ((const struct suspect *)b)->rank;

	return (first > second) - (first < second);
}

/* Failures first, then the links of mostly slow hosts, where one cause explains many; worst first. */
static size_t list_suspects(const struct link_stats *s, struct suspect *suspects)
{
	size_t count = 0;

	for (uint32_t from = 0; from < s->matrix->size; from++) {
		for (uint32_t to = 0; to < s->matrix->size; to++) {
			float figure = *matrix_cell(s->matrix, from, to);

			if (figure != CELL_FAILED && !link_stats_is_slow(s, figure))
				continue;
			bool lone = figure > 0 && MAX(bad_share(s, from, WAY_SENDING, NOBODY),
						      bad_share(s, to, WAY_RECEIVING, NOBODY)) <= 0.5;

			suspects[count++] =
				(struct suspect){ { from, to }, figure, (float)(merit_of(s, figure) + lone) };
		}
	}
	qsort(suspects, count, sizeof *suspects, by_rank);
	return count;
}

int diagnose(const struct diagnosis *diagnosis, struct leftovers *leftovers, struct error *err)
{
	const struct link_stats *s = diagnosis->link_stats;
	struct diagnose_ctx ctx = { diagnosis, s, calloc(s->matrix->size, sizeof *ctx.files) };
	struct suspect *suspects = calloc(s->slow + s->failed + 1, sizeof *suspects);
	int rc = ctx.files && suspects ? 0 : fail_memory(err);

	*leftovers = (struct leftovers){ 0 };
	for (uint32_t host = 0; !rc && host < s->matrix->size; host++)
		ctx.files[host] = (struct file){ .blamed_before = *marks_of(diagnosis->blame, host, host),
						 .level = { 1, 1 } };
	for (size_t i = 0, count = rc ? 0 : list_suspects(s, suspects); i < count; i++)
		hear(&ctx, suspects[i], leftovers);
	free(suspects);
	free(ctx.files);
	return rc;
}
