/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The judge says what a matrix suggests, from the widest cause to the narrowest: the rail, hosts, groups and
 * links. Each is blamed only if retests bear it out, and then explains its links to the steps that follow.
 */
#include "cluster/diagnose.h"

#include "cluster/diagnose_links.h"
#include "fabric/groups.h"
#include "util/fatal.h"

enum { DEAD_TRIES = 2, NEIGHBOURS = 3 };

static void open_judgement(struct diagnosis *d)
{
	struct sweep_pass *p = d->pass;
	struct link_stats *s = &d->judgement.stats;

	judge_open(&d->judgement, &p->matrix, p->out.flow->test == TEST_LAT, p->out.threshold_percent / 100);
	/* Under contention the best figure is that of a link that took more than its share. */
	if (d->contended)
		link_stats_set_standard(s, s->median);
	d->first_standard = s->standard;
}

static bool looks_slow(const struct diagnosis *d, uint32_t host)
{
	return judge_host_is_slow(&d->judgement, host, DIR_SEND) ||
	       judge_host_is_slow(&d->judgement, host, DIR_RECV);
}

static bool several_are_mostly_slow(const struct link_stats *s)
{
	uint32_t hosts = 0;

	for (uint32_t host = 0; host < s->matrix->size; host++) {
		const struct host_stats *out = &s->hosts[host][DIR_SEND], *in = &s->hosts[host][DIR_RECV];

		hosts += 2 * out->slow > out->measured || 2 * in->slow > in->measured;
	}
	return hosts > 1;
}

static size_t plan_meeting(const struct diagnosis *d, uint32_t host, uint32_t other, struct retest *tests)
{
	size_t count = 0;

	for (enum link_dir dir = 0; dir < DIR_COUNT; dir++) {
		struct hop hop = hop_of(host, dir, other);

		if (link_stats_figure(&d->judgement.stats, hop) == CELL_UNTRIED &&
		    !fault_map_marks(d->pass->faults, hop) && pass_is_worth_trying(d->pass, hop))
			tests[count++] = (struct retest){ hop, .enough = d->first_standard };
	}
	return count;
}

/*
 * In a sparse matrix the hosts behind a slow uplink may never have met, and so each looks slow itself. Each
 * host meets the next few by name, which are likely on its switch, and each that looks slow meets the next
 * that does.
 */
static void link_neighbours(struct diagnosis *d)
{
	struct matrix *matrix = &d->pass->matrix;
	struct retest *tests = new_array((size_t)(NEIGHBOURS + 1) * DIR_COUNT * matrix->size, struct retest);
	uint32_t last_slow = matrix->size;
	size_t count = 0;

	for (uint32_t host = 0; host < matrix->size; host++) {
		for (uint32_t back = 1; back <= MIN(host, NEIGHBOURS); back++)
			count += plan_meeting(d, host, host - back, tests + count);
		if (!looks_slow(d, host))
			continue;
		if (last_slow + NEIGHBOURS < host)
			count += plan_meeting(d, host, last_slow, tests + count);
		last_slow = host;
	}
	retest_run(d->pass, tests, count, (struct retest_sharing){ count, 1 });
	for (const struct retest *test = tests; test < tests + count; test++) {
		if (test->outcome == RETEST_MEASURED && test->cell > 0) {
			*matrix_cell(matrix, test->hop.from, test->hop.to) = test->cell;
			cluster_result_add_retested(&d->pass->out, test->hop, test->cell);
		}
	}
	if (count) {
		judge_close(&d->judgement);
		open_judgement(d);
	}
	free(tests);
}

/* If every link of the matrix shared something, even the best of them is not what a link should give. */
static void check_standard(struct diagnosis *d)
{
	struct link_stats *s = &d->judgement.stats;
	struct suspect controls = diagnosis_controls(d);
	struct retest test = { controls.hops[0] };

	if (s->lower_is_better || !controls.hop_count || d->pass->out.layout->one_host || s->matrix->size < 4)
		return;
	retest_run(d->pass, &test, 1, RETEST_ALONE);
	if (test.cell * s->limit > s->standard && diagnosis_baseline(d) > s->standard)
		link_stats_set_standard(s, d->baseline);
}

void diagnose_open(struct diagnosis *d, struct sweep_pass *p)
{
	*d = (struct diagnosis){ p, .contended = pattern_contends(p->sweep->schedule.pattern),
				 .hosts = memory_or_exit(calloc(p->matrix.size, sizeof *d->hosts)) };
	fault_map_hide(p->faults, &p->matrix);
	open_judgement(d);
	if (d->contended)
		return;
	if (several_are_mostly_slow(&d->judgement.stats))
		link_neighbours(d);
	check_standard(d);
}

void diagnose_close(struct diagnosis *d)
{
	judge_close(&d->judgement);
	free(d->hosts);
}

static void try_alone(struct diagnosis *d, struct suspect *suspect)
{
	suspects_try(d->pass, suspect, 1, (struct suspect_trial){ SLOW_TRIES });
}

/* What must clear a part whose links scored @score. One that is near the limit must be half way to healthy.
 */
static double score_to_clear(const struct link_stats *s, double score)
{
	return MIN(MAX(s->limit, score / s->margin), s->margin);
}

static void check_rail(struct diagnosis *d, struct diagnosis *best)
{
	const struct link_stats *s = &d->judgement.stats;
	struct suspect rail = diagnosis_controls(d);

	if (d->pass->faults->rail_blamed || !rail.hop_count ||
	    link_score_against(s, s->standard, best->judgement.stats.standard) >= s->limit)
		return;
	rail.enough = diagnosis_figure_at(best, s->limit);
	try_alone(d, &rail);
	count_undecided(&d->left, rail.state);
	if (rail.state != SUSPECT_CONFIRMED)
		return;
	judge_blame_rail(&d->judgement, FAULT_RAIL, rail.figure, best->baseline);
	d->pass->faults->rail_blamed = true;
}

/* A datagram or an atomic operation is too small to fill a link, and between ranks of one host there is none.
 */
static bool can_fill_the_line(const struct sweep_pass *p)
{
	return p->out.flow->test == TEST_BW && !op_is_atomic(p->out.flow->op) &&
	       !settings_qp(&p->sweep->request->settings)->datagram && !p->out.layout->one_host;
}

static void check_line_rate(struct diagnosis *d)
{
	struct fault_map *faults = d->pass->faults;
	double line_gbps = cluster_result_hardware_gbps(&d->pass->out);
	struct suspect best = diagnosis_controls(d);

	if (faults->rail_blamed || faults->line_rate_checked || !can_fill_the_line(d->pass) ||
	    !best.hop_count)
		return;
	faults->line_rate_checked = true;
	best.heavy = true;
	best.enough = (float)(line_gbps * (double)d->pass->sweep->request->line_share / (100 * PERCENT));
	if (d->judgement.stats.standard >= best.enough)
		return;
	try_alone(d, &best);
	count_undecided(&d->left, best.state);
	if (best.state == SUSPECT_CONFIRMED)
		judge_blame_rail(&d->judgement, FAULT_LINE_RATE, best.figure, (float)line_gbps);
}

/* Pairs of tests, out and back, with up to DEAD_TRIES healthy partners. Returns how many tests. */
static size_t plan_reaching(const struct diagnosis *d, uint32_t host, struct retest *tests)
{
	const struct host_stats *record = d->judgement.stats.hosts[host];
	size_t count = 0;

	if ((!record[DIR_SEND].failed && !record[DIR_RECV].failed) ||
	    fault_map_unreachable(d->pass->faults, (struct hop){ host, host }))
		return 0;
	struct suspect partners = diagnosis_partners(d, host, DIR_SEND);

	for (unsigned i = 0; i < MIN(partners.hop_count, DEAD_TRIES); i++)
		for (enum link_dir dir = 0; dir < DIR_COUNT; dir++)
			tests[count++] = (struct retest){ hop_of(host, dir, partners.hops[i].to) };
	return count;
}

/* A host is reached if one partner works both ways. */
static enum suspect_state state_of_reaching(const struct retest *tests, size_t count)
{
	enum suspect_state state = SUSPECT_CONFIRMED;

	for (const struct retest *test = tests; test < tests + count; test++) {
		if ((test - tests) % DIR_COUNT && test[-1].cell > 0 && test->cell > 0)
			return SUSPECT_CLEARED;
		if (test->outcome != RETEST_MEASURED)
			state = retest_undecided(test);
	}
	return state;
}

/* Among few hosts, the only partner to try may be the one that it has already failed with. */
static bool fails_with_several(const struct diagnosis *d, uint32_t host, const struct retest *tests,
			       size_t count)
{
	const struct host_stats *record = d->judgement.stats.hosts[host];
	bool new_partner = false;

	for (const struct retest *test = tests; test < tests + count; test++)
		new_partner |= link_stats_figure(&d->judgement.stats, test->hop) != CELL_FAILED &&
			       *matrix_cell(&d->pass->matrix, test->hop.to, test->hop.from) != CELL_FAILED;
	return new_partner || record[DIR_SEND].failed + record[DIR_RECV].failed > 1;
}

static void check_failed_hosts(struct diagnosis *d)
{
	uint32_t size = d->pass->matrix.size;
	struct retest *tests = new_array((size_t)size * DEAD_TRIES * DIR_COUNT, struct retest);
	size_t *firsts = new_array(size, size_t);

	for (uint32_t host = 0; host < size; host++)
		firsts[host + 1] = firsts[host] + plan_reaching(d, host, tests + firsts[host]);
	retest_run(d->pass, tests, firsts[size], RETEST_TO_REACH);
	for (uint32_t host = 0; host < size; host++) {
		const struct retest *own = tests + firsts[host];
		size_t count = firsts[host + 1] - firsts[host];

		if (count && state_of_reaching(own, count) == SUSPECT_CONFIRMED &&
		    fails_with_several(d, host, own, count) &&
		    fault_map_add(d->pass->faults, (struct hop){ host, host }, MARK_DEAD))
			judge_blame_unreachable(&d->judgement, host);
	}
	free(firsts);
	free(tests);
}

static void blame_host(struct diagnosis *d, uint32_t host, const float *figures)
{
	fault_map_add_fault(d->pass->faults, judge_blame_host(&d->judgement, host, figures));
	/* Under contention its first figures are shares, and say nothing of what to expect of each link. */
	for (enum link_dir dir = 0; dir < DIR_COUNT && d->contended; dir++)
		if (figures[dir])
			d->judgement.hosts[host].level[dir] = 0;
}

static void check_slow_hosts(struct diagnosis *d,
			     bool (*is_slow)(const struct judgement *, uint32_t, enum link_dir))
{
	const struct link_stats *s = &d->judgement.stats;
	struct suspect *suspects = new_array((size_t)s->matrix->size * DIR_COUNT, struct suspect);
	size_t *owners = new_array((size_t)s->matrix->size * DIR_COUNT, size_t), count = 0;

	for (size_t i = 0; i < (size_t)s->matrix->size * DIR_COUNT; i++) {
		uint32_t host = i / DIR_COUNT;
		enum link_dir dir = i % DIR_COUNT;

		if (d->hosts[host][dir] != SUSPECT_OPEN || !is_slow(&d->judgement, host, dir))
			continue;
		suspects[count] = diagnosis_partners(d, host, dir);
		if (!suspects[count].hop_count)
			continue;
		double score = score_to_clear(s, link_score(s, s->hosts[host][dir].median));

		suspects[count].enough = diagnosis_figure_at(d, d->contended ? s->limit : score);
		owners[count++] = i;
	}
	suspects_try(d->pass, suspects, count, (struct suspect_trial){ SLOW_TRIES, .other_paths = true });
	for (size_t i = 0; i < count; i++) {
		float figures[DIR_COUNT] = { 0 };

		d->hosts[owners[i] / DIR_COUNT][owners[i] % DIR_COUNT] = suspects[i].state;
		figures[owners[i] % DIR_COUNT] = suspects[i].figure;
		if (suspects[i].state == SUSPECT_CONFIRMED)
			blame_host(d, owners[i] / DIR_COUNT, figures);
	}
	free(owners);
	free(suspects);
}

/* Links of @group with the largest that are as slow as most, between hosts that were not picked before. */
static struct suspect group_witnesses(const struct judgement *j, uint32_t group, enum link_dir dir)
{
	const struct link_stats *s = &j->stats;
	struct suspect suspect = { { j->groups[group].sample[dir] }, .figure = j->groups[group].figure[dir] };
	uint32_t other = 0;

	for (uint32_t host = 0; host < s->matrix->size && suspect.hop_count < SLOW_TRIES; host++) {
		if (j->hosts[host].group != group || j->hosts[host].level[dir] < 1)
			continue;
		for (uint32_t step = 0; step < s->matrix->size; step++) {
			other = (other + 1) % s->matrix->size;
			struct hop hop = hop_of(host, dir, other);

			if (!j->hosts[other].group && j->hosts[other].level[!dir] == 1 &&
			    link_stats_is_slow(s, link_stats_figure(s, hop))) {
				suspect.hops[suspect.hop_count++] = hop;
				break;
			}
		}
	}
	suspect.hop_count = MAX(suspect.hop_count, 1);
	return suspect;
}

static void blame_group(struct diagnosis *d, uint32_t group, const float *figures)
{
	struct link_fault *fault = judge_blame_group(&d->judgement, group, figures);

	fault_map_add_fault(d->pass->faults, fault);
	diagnosis_survey(d, fault, fault->unreachable ? 0 : diagnosis_figure_at(d, d->judgement.stats.limit));
	/* Where some of a switch's uplinks are bad, so many links may take them that its hosts look like a
	 * group. */
	if (4 * fault->paths.bad <= 3 * fault->paths.tried && fault->paths.bad) {
		fault->kind = FAULT_PATH;
		fault->links = d->judgement.groups[group].bad_links;
	}
}

static void check_cut_group(struct diagnosis *d, uint32_t index)
{
	const struct host_group *group = &d->judgement.groups[index];
	struct retest test = { group->sample[group->figure[DIR_SEND] == CELL_FAILED ? DIR_SEND : DIR_RECV] };

	retest_run(d->pass, &test, 1, RETEST_ALONE);
	if (test.outcome == RETEST_MEASURED && test.cell == CELL_FAILED)
		blame_group(d, index, group->figure);
}

static void check_groups(struct diagnosis *d)
{
	struct judgement *j = &d->judgement;

	groups_find(j);
	for (uint32_t group = 1; group < j->group_count; group++) {
		float figures[DIR_COUNT] = { 0 };

		if (j->groups[group].unreachable) {
			check_cut_group(d, group);
			continue;
		}
		for (enum link_dir dir = 0; dir < DIR_COUNT; dir++) {
			if (!j->groups[group].figure[dir])
				continue;
			struct suspect suspect = group_witnesses(j, group, dir);
			double score = score_to_clear(&j->stats, link_score(&j->stats, suspect.figure));

			suspect.enough = diagnosis_figure_at(d, score);
			try_alone(d, &suspect);
			if (suspect.state == SUSPECT_CONFIRMED)
				figures[dir] = suspect.figure;
			j->groups[group].healthy_alone |= suspect.state == SUSPECT_CLEARED;
		}
		if (figures[DIR_SEND] || figures[DIR_RECV])
			blame_group(d, group, figures);
	}
}

/* The ratio that the fabric was built with: that of most groups, or none if most hosts are in one. */
static float usual_ratio(const struct judgement *j)
{
	float *ratios = new_array(j->group_count, float);
	size_t count = 0;

	for (uint32_t group = 1; group < j->group_count; group++)
		if (judge_oversubscription(j, group))
			ratios[count++] = judge_oversubscription(j, group);
	float usual = 3 * j->groups[0].size >= 2 * j->stats.matrix->size ? 1 : median_of(ratios, count, true);

	free(ratios);
	return usual;
}

/* Oversubscription may be by design. But a group that has much more of it than the others has lost uplinks.
 */
static void check_oversubscription(struct diagnosis *d)
{
	struct judgement *j = &d->judgement;
	double most = usual_ratio(j) / (j->stats.limit * j->stats.limit);

	for (uint32_t group = 1; group < j->group_count && !j->stats.lower_is_better; group++) {
		float ratio = judge_oversubscription(j, group);

		if (ratio <= most)
			continue;
		struct link_fault *fault = judge_blame_group(j, group, j->groups[group].figure);

		fault->ratio = ratio;
		fault_map_add_fault(d->pass->faults, fault);
	}
}

void diagnose(struct diagnosis *d, struct diagnosis *best)
{
	struct fault_list *faults = &d->judgement.faults;

	check_rail(d, best);
	check_line_rate(d);
	check_failed_hosts(d);
	check_slow_hosts(d, judge_host_is_slow);
	check_groups(d);
	check_oversubscription(d);
	check_slow_hosts(d, judge_host_is_mostly_slow);
	diagnose_failed_links(d);
	diagnose_slow_links(d);
	/* Their figures are those of links alone. */
	for (struct link_fault *fault = faults->items; fault < faults->items + faults->count; fault++)
		if (fault->kind != FAULT_RAIL && fault->kind != FAULT_LINE_RATE && d->baseline)
			fault->standard = d->baseline;
}
