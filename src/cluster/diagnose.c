/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The worst link that nothing yet explains is tested again, alone. If it is still bad, each of its
 * hosts is tested with healthy partners. A host that is bad with all of them takes the blame, which
 * explains its other links too; only if neither is, is it the pair's. A starved run can clear a link,
 * but never counts against one.
 */
#include "cluster/diagnose.h"

#include <math.h>
#include <stdlib.h>

enum { SLOW_TRIES = 3, DEAD_TRIES = 2, STARVED_TRIES = 6 };
enum fault_mark { MARK_SLOW = 1, MARK_DEAD = 2 };

struct suspect {
	struct hop hop;
	float figure;
	float rank; /* the lowest is checked first */
};

/* What the retests have shown of a host. */
struct host_diagnosis {
	bool retested[DIR_COUNT], reached;
	bool known_faulty;
	float level[DIR_COUNT]; /* its score, in a direction in which it was found slow; otherwise 1 */
};

struct diagnose_ctx {
	const struct diagnosis *diagnosis;
	const struct link_stats *link_stats;
	struct host_diagnosis *hosts;
	float baseline; /* for a link alone; 0 until it is needed */
	bool stopped;	/* there can be no more tests, and so no more blame */
	bool starved;	/* it is stopped for this suspect alone */
};

int fault_map_open(struct fault_map *faults, uint32_t size, struct error *err)
{
	*faults = (struct fault_map){ calloc(size, size), size };
	return faults->marks ? 0 : fail_memory(err);
}

void fault_map_close(struct fault_map *faults)
{
	free(faults->marks);
}

static uint8_t *marks_of(const struct fault_map *faults, uint32_t a, uint32_t b)
{
	return &faults->marks[(size_t)MIN(a, b) * faults->size + MAX(a, b)];
}

bool fault_map_unreachable(const struct fault_map *faults, struct hop hop)
{
	return (*marks_of(faults, hop.from, hop.to) | *marks_of(faults, hop.from, hop.from) |
		*marks_of(faults, hop.to, hop.to)) &
	       MARK_DEAD;
}

bool fault_map_add_lost(struct fault_map *faults, uint32_t host)
{
	bool known = *marks_of(faults, host, host) & MARK_DEAD;

	*marks_of(faults, host, host) |= MARK_DEAD;
	return !known;
}

/* Measures until a run is not starved, or reaches the score @enough although it is. Otherwise it stops the
 * tests. */
static float retest(struct diagnose_ctx *c, struct hop hop, bool suspect, double enough)
{
	float baseline = c->baseline ?: c->link_stats->median;

	for (int tries = 1; !c->stopped; tries++) {
		bool starved = false;
		float figure = c->diagnosis->retest(c->diagnosis->context, hop, suspect, &starved);

		c->stopped = figure == CELL_UNTRIED;
		if (!starved || (figure > 0 && link_score_against(c->link_stats, figure, baseline) >= enough))
			return figure;
		if (tries == STARVED_TRIES)
			c->stopped = c->starved = true;
	}
	return CELL_UNTRIED;
}

static void resume_if_starved(struct diagnose_ctx *c)
{
	if (c->starved)
		c->stopped = c->starved = false;
}

static void add_fault(struct diagnose_ctx *c, struct retested_fault fault)
{
	*marks_of(c->diagnosis->faults, fault.host, fault.other == NO_HOST ? fault.host : fault.other) |=
		fault.unreachable ? MARK_DEAD : MARK_SLOW;
	fault.baseline = c->baseline;
	c->diagnosis->add_fault(c->diagnosis->context, fault);
}

/* The share of @host's links in @dir that were bad, leaving out the one with @except. */
static double bad_share(const struct link_stats *s, uint32_t host, enum link_dir dir, uint32_t except)
{
	const struct host_stats *record = &s->hosts[host][dir];
	float excepted = except == NO_HOST ? CELL_UNTRIED : link_stats_figure(s, hop_of(host, dir, except));
	uint32_t tried = record->measured + record->failed - (excepted != CELL_UNTRIED);
	uint32_t bad =
		record->slow + record->failed - (excepted == CELL_FAILED || link_stats_is_slow(s, excepted));

	return tried ? (double)bad / tried : 1;
}

/* How bad a partner @partner is for @host; from 1 on, it will not do. */
static double partner_cost(const struct diagnose_ctx *c, uint32_t host, enum link_dir dir, uint32_t partner)
{
	const struct link_stats *s = c->link_stats;
	struct hop hop = hop_of(host, dir, partner);
	double share = bad_share(s, partner, !dir, host);
	float figure = link_stats_figure(s, hop);

	if (*marks_of(c->diagnosis->faults, host, partner) || c->hosts[partner].known_faulty ||
	    *marks_of(c->diagnosis->faults, partner, partner) & MARK_DEAD ||
	    c->hosts[partner].level[!dir] < 1 || share > 0.5)
		return 1;
	/* One with which it has done well is the likeliest to clear it. */
	if (figure == CELL_FAILED)
		return share / 2 + 0.6;
	return share / 2 + (link_stats_is_slow(s, figure) ? 0.3 : 0);
}

/* Up to SLOW_TRIES of the healthiest hosts, but not @excluded. Returns how many. */
static unsigned choose_partners(const struct diagnose_ctx *c, uint32_t host, enum link_dir dir,
				uint32_t excluded, uint32_t *partners)
{
	uint32_t size = c->link_stats->matrix->size;
	double scores[SLOW_TRIES + 1];
	unsigned count = 0;

	for (uint32_t step = 1; step < size; step++) {
		uint32_t partner = (host + step) % size;
		double score = partner == excluded ? 1 : partner_cost(c, host, dir, partner);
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
 * to the worst of a few healthy links alone, if that is worse than the median.
 */
static void measure_baseline(struct diagnose_ctx *c)
{
	const struct link_stats *s = c->link_stats;
	unsigned controls = 0;

	c->baseline = c->diagnosis->contended ? 0 : s->median;
	for (uint32_t from = 0; from < s->matrix->size && controls < SLOW_TRIES; from++) {
		uint32_t to = 0;

		while (to < s->matrix->size &&
		       link_score(s, link_stats_figure(s, (struct hop){ from, to })) < 1)
			to++;
		if (to == s->matrix->size)
			continue;
		float figure = retest(c, (struct hop){ from, to }, false, c->baseline ? 1 : INFINITY);

		resume_if_starved(c);
		controls++;
		if (figure > 0 && (!c->baseline || link_score_against(s, figure, c->baseline) < 1))
			c->baseline = figure;
	}
	c->baseline = c->baseline ?: s->median;
}

/* Tries @host with each of @others in turn. Returns the median if it is below @limit every time, or 0. */
static float stays_slow(struct diagnose_ctx *c, uint32_t host, enum link_dir dir, const uint32_t *others,
			unsigned count, double limit)
{
	float figures[SLOW_TRIES];
	size_t measured = 0;

	if (!c->baseline)
		measure_baseline(c);
	for (unsigned i = 0; i < SLOW_TRIES && count; i++) {
		figures[measured] = retest(c, hop_of(host, dir, others[i % count]), true, limit);
		if (c->stopped || link_score_against(c->link_stats, figures[measured], c->baseline) >= limit)
			return 0;
		measured += figures[measured] > 0;
	}
	return median_of(figures, measured, c->link_stats->lower_is_better);
}

/* A host near the limit makes many links fail by a little. It is then one cause, if it is half way there. */
static float retest_host(struct diagnose_ctx *c, uint32_t host, enum link_dir dir, uint32_t excluded)
{
	const struct link_stats *s = c->link_stats;
	const struct host_stats *record = &s->hosts[host][dir];
	bool many = record->slow > 1 && record->slow >= record->measured / 8;
	uint32_t partners[SLOW_TRIES + 1];

	if (c->hosts[host].retested[dir] || c->hosts[host].known_faulty)
		return 0;
	float figure = stays_slow(c, host, dir, partners, choose_partners(c, host, dir, excluded, partners),
				  many ? sqrt(s->limit) : s->limit);

	c->hosts[host].retested[dir] = !c->stopped;
	/* Under contention its first figures are shares, and say nothing of what to expect of each link. */
	if (figure)
		c->hosts[host].level[dir] =
			c->diagnosis->contended ? 0
						: (float)MIN(link_score(s, record->median), sqrt(s->limit));
	return figure;
}

static void check_host(struct diagnose_ctx *c, uint32_t host, enum link_dir dir, uint32_t excluded)
{
	struct retested_fault fault = { .host = host, .other = NO_HOST };

	fault.figures[dir] = retest_host(c, host, dir, excluded);
	if (!fault.figures[dir])
		return;
	if (c->link_stats->hosts[host][!dir].slow)
		fault.figures[!dir] = retest_host(c, host, !dir, NO_HOST);
	add_fault(c, fault);
}

/* The least score that @hop should have, given what its hosts are to blame for. */
static double least_score(const struct diagnose_ctx *c, struct hop hop)
{
	const struct host_diagnosis *sender = &c->hosts[hop.from], *receiver = &c->hosts[hop.to];

	if (*marks_of(c->diagnosis->faults, hop.from, hop.to) ||
	    fault_map_unreachable(c->diagnosis->faults, hop) || sender->known_faulty ||
	    receiver->known_faulty)
		return 0;
	return c->link_stats->limit * sender->level[DIR_SEND] * receiver->level[DIR_RECV];
}

static bool is_unexplained(const struct diagnose_ctx *c, struct hop hop, float figure)
{
	return figure > 0 && link_score(c->link_stats, figure) < least_score(c, hop);
}

/* Returns false if the link is as it should be when alone. */
static bool check_slow_link(struct diagnose_ctx *c, struct hop hop, float figure)
{
	struct hop back = { hop.to, hop.from };
	struct retested_fault fault = { .host = hop.from, .other = hop.to };
	float alone = stays_slow(c, hop.from, DIR_SEND, &hop.to, 1, least_score(c, hop));

	if (!alone)
		return false;
	check_host(c, hop.from, DIR_SEND, hop.to);
	check_host(c, hop.to, DIR_RECV, hop.from);
	if (c->stopped || !is_unexplained(c, hop, figure) ||
	    link_score_against(c->link_stats, alone, c->baseline) >= least_score(c, hop))
		return true;
	fault.figures[DIR_SEND] = alone;
	if (is_unexplained(c, back, link_stats_figure(c->link_stats, back)))
		fault.figures[DIR_RECV] = stays_slow(c, hop.from, DIR_RECV, &hop.to, 1, least_score(c, back));
	add_fault(c, fault);
	return true;
}

static bool is_dead(struct diagnose_ctx *c, uint32_t host, uint32_t excluded)
{
	uint32_t partners[SLOW_TRIES + 1];
	unsigned count = c->hosts[host].reached ? 0 : choose_partners(c, host, DIR_SEND, excluded, partners);

	for (unsigned i = 0; i < MIN(count, DEAD_TRIES) && !c->hosts[host].reached; i++)
		c->hosts[host].reached = retest(c, hop_of(host, DIR_SEND, partners[i]), true, 0) > 0 &&
					 retest(c, hop_of(host, DIR_RECV, partners[i]), true, 0) > 0;
	return count && !c->hosts[host].reached && !c->stopped;
}

/* Returns the link's new cell. */
static float check_failed_link(struct diagnose_ctx *c, struct hop hop)
{
	float figure = retest(c, hop, true, 0);

	for (enum link_dir dir = 0; dir < DIR_COUNT && figure == CELL_FAILED; dir++) {
		struct hop turned = hop_of(hop.from, dir, hop.to);

		if (is_dead(c, turned.from, turned.to))
			add_fault(c, (struct retested_fault){ true, turned.from, NO_HOST });
	}
	if (figure == CELL_FAILED && !c->stopped && !fault_map_unreachable(c->diagnosis->faults, hop))
		add_fault(c, (struct retested_fault){ true, hop.from, hop.to });
	return figure;
}

static void check_suspect(struct diagnose_ctx *c, struct suspect suspect,
			  struct unexplained_links *unexplained)
{
	bool undecided = false;

	if (suspect.figure == CELL_FAILED && !fault_map_unreachable(c->diagnosis->faults, suspect.hop)) {
		suspect.figure = check_failed_link(c, suspect.hop);
		if (suspect.figure > 0 && !unexplained->recovered++)
			unexplained->first_recovered = suspect.hop;
		undecided = c->stopped && !fault_map_unreachable(c->diagnosis->faults, suspect.hop);
	}
	if (is_unexplained(c, suspect.hop, suspect.figure)) {
		if (!check_slow_link(c, suspect.hop, suspect.figure) && !c->stopped)
			unexplained->cleared++;
		undecided = c->stopped && is_unexplained(c, suspect.hop, suspect.figure);
	}
	unexplained->starved += undecided && c->starved;
	unexplained->untested += undecided && !c->starved;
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
			bool lone = figure > 0 && MAX(bad_share(s, from, DIR_SEND, NO_HOST),
						      bad_share(s, to, DIR_RECV, NO_HOST)) <= 0.5;

			suspects[count++] = (struct suspect){ { from, to },
							      figure,
							      (float)(link_score(s, figure) + lone) };
		}
	}
	qsort(suspects, count, sizeof *suspects, by_rank);
	return count;
}

int diagnose(const struct diagnosis *diagnosis, struct unexplained_links *unexplained, struct error *err)
{
	const struct link_stats *s = diagnosis->link_stats;
	struct diagnose_ctx ctx = { diagnosis, s, calloc(s->matrix->size, sizeof *ctx.hosts) };
	struct suspect *suspects = calloc(s->slow + s->failed + 1, sizeof *suspects);
	int rc = ctx.hosts && suspects ? 0 : fail_memory(err);

	for (uint32_t host = 0; !rc && host < s->matrix->size; host++)
		ctx.hosts[host] =
			(struct host_diagnosis){ .known_faulty = *marks_of(diagnosis->faults, host, host),
						 .level = { 1, 1 } };
	for (size_t i = 0, count = rc ? 0 : list_suspects(s, suspects); i < count; i++)
		check_suspect(&ctx, suspects[i], unexplained);
	free(suspects);
	free(ctx.hosts);
	return rc;
}
