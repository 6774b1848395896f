/* SPDX-License-Identifier: BSD-2-Clause */
/* From one rail's matrix to the fewest causes. */
#include "fabric/judge.h"

#include "fabric/groups.h"
#include "util/fatal.h"

#include <string.h>

/* Fewer links than this say as much of the partner as of the host. */
enum { LINKS_TO_BLAME_A_HOST = 2 };

/* So many bad links of one host have a cause in common. */
enum { LINKS_OF_A_PATH = 8 };

void judge_open(struct judgement *j, const struct matrix *matrix, bool lower_is_better, double threshold)
{
	*j = (struct judgement){ .hosts = new_array(matrix->size, struct host_verdict),
				 .groups = new_array(matrix->size, struct host_group),
				 .group_count = 1 };
	link_stats_open(&j->stats, matrix, lower_is_better, threshold);
	j->groups[0].size = matrix->size;
	for (uint32_t host = 0; host < matrix->size; host++)
		j->hosts[host] = (struct host_verdict){ { 1, 1 } };
}

void judge_close(struct judgement *j)
{
	link_stats_close(&j->stats);
	fault_list_close(&j->faults);
	free(j->hosts);
	free(j->groups);
}

static double group_floor(const struct judgement *j, uint32_t host, enum link_dir dir)
{
	const struct host_group *group = &j->groups[j->hosts[host].group];

	return group->blamed ? group->floor[dir] : 1;
}

double judge_least_score(const struct judgement *j, struct hop hop)
{
	const struct host_verdict *sender = &j->hosts[hop.from], *receiver = &j->hosts[hop.to];
	double least = j->stats.limit * sender->level[DIR_SEND] * receiver->level[DIR_RECV];

	if (sender->group != receiver->group)
		least *= group_floor(j, hop.from, DIR_SEND) * group_floor(j, hop.to, DIR_RECV);
	return least;
}

static bool may_fail(const struct judgement *j, struct hop hop)
{
	const struct host_verdict *from = &j->hosts[hop.from], *to = &j->hosts[hop.to];
	const struct host_group *a = &j->groups[from->group], *b = &j->groups[to->group];

	return from->unreachable || to->unreachable ||
	       (a != b && ((a->blamed && a->unreachable) || (b->blamed && b->unreachable)));
}

bool judge_is_unexplained(const struct judgement *j, struct hop hop)
{
	float figure = link_stats_figure(&j->stats, hop);

	if (figure == CELL_FAILED)
		return !may_fail(j, hop);
	return link_stats_is_slow(&j->stats, figure) &&
	       link_score(&j->stats, figure) < judge_least_score(j, hop);
}

/* A host near the limit has many links that miss it by a little. It is then their one cause. */
static bool is_borderline(const struct link_stats *s, uint32_t host, enum link_dir dir)
{
	float top = s->hosts[host][dir].top;
	uint32_t near = 0, slow = 0;

	for (uint32_t other = 0; other < s->matrix->size; other++) {
		float figure = link_stats_figure(s, hop_of(host, dir, other));

		if (link_score_against(s, figure, top) >= s->margin) {
			near++;
			slow += link_stats_is_slow(s, figure);
		}
	}
	return slow > 1 && slow >= near / 8;
}

bool judge_host_is_slow(const struct judgement *j, uint32_t host, enum link_dir dir)
{
	const struct link_stats *s = &j->stats;
	double score = link_score(s, s->hosts[host][dir].top);

	if (!score || j->hosts[host].level[dir] < 1)
		return false;
	return score < s->limit || (score < s->margin && is_borderline(s, host, dir));
}

bool judge_host_is_mostly_slow(const struct judgement *j, uint32_t host, enum link_dir dir)
{
	const struct host_stats *record = &j->stats.hosts[host][dir];
	uint32_t unexplained = 0;

	if (2 * record->slow <= record->measured || j->hosts[host].level[dir] < 1)
		return false;
	for (uint32_t other = 0; other < j->stats.matrix->size; other++) {
		struct hop hop = hop_of(host, dir, other);

		unexplained += link_stats_figure(&j->stats, hop) > 0 && judge_is_unexplained(j, hop);
	}
	return unexplained >= LINKS_TO_BLAME_A_HOST && 2 * unexplained > record->measured;
}

static struct link_fault *add_fault(struct judgement *j, enum link_fault_kind kind, uint32_t host_count)
{
	struct link_fault *fault = fault_list_add(&j->faults, kind, host_count);

	fault->standard = j->stats.standard;
	return fault;
}

/* A host that is slow in both directions is one fault, even if they are blamed apart. */
static struct link_fault *fault_of_slow_host(struct judgement *j, uint32_t host)
{
	bool known = j->hosts[host].level[DIR_SEND] < 1 || j->hosts[host].level[DIR_RECV] < 1;

	for (struct link_fault *fault = j->faults.items; known && fault < j->faults.items + j->faults.count;
	     fault++)
		if (fault->kind == FAULT_HOST && fault->hosts[0] == host)
			return fault;
	return add_fault(j, FAULT_HOST, 1);
}

struct link_fault *judge_blame_host(struct judgement *j, uint32_t host, const float *figures)
{
	const struct link_stats *s = &j->stats;
	struct link_fault *fault = fault_of_slow_host(j, host);

	fault->hosts[0] = host;
	for (enum link_dir dir = 0; dir < DIR_COUNT; dir++) {
		if (!figures[dir])
			continue;
		fault->figures[dir] = figures[dir];
		j->hosts[host].level[dir] = (float)MIN(link_score(s, s->hosts[host][dir].median), s->margin);
	}
	return fault;
}

struct link_fault *judge_blame_unreachable(struct judgement *j, uint32_t host)
{
	struct link_fault *fault = add_fault(j, FAULT_HOST, 1);

	fault->unreachable = true;
	fault->hosts[0] = host;
	j->hosts[host].unreachable = true;
	j->hosts[host].level[DIR_SEND] = j->hosts[host].level[DIR_RECV] = 0;
	return fault;
}

struct link_fault *judge_blame_group(struct judgement *j, uint32_t index, const float *figures)
{
	struct host_group *group = &j->groups[index];
	struct link_fault *fault = add_fault(j, FAULT_GROUP, group->size);
	uint32_t count = 0;

	for (uint32_t host = 0; host < j->stats.matrix->size; host++)
		if (j->hosts[host].group == index)
			fault->hosts[count++] = host;
	fault->unreachable = group->unreachable;
	if (!group->unreachable)
		memcpy(fault->figures, figures, sizeof fault->figures);
	bool sending = group->unreachable ? figures[DIR_SEND] == CELL_FAILED : figures[DIR_SEND] > 0;

	fault->sample = group->sample[sending ? DIR_SEND : DIR_RECV];
	group->blamed = true;
	return fault;
}

float judge_oversubscription(const struct judgement *j, uint32_t index)
{
	const struct host_group *group = &j->groups[index];

	return group->healthy_alone && !group->blamed
		       ? 1 / MIN(group->floor[DIR_SEND], group->floor[DIR_RECV])
		       : 0;
}

void judge_blame_rail(struct judgement *j, enum link_fault_kind kind, float figure, float standard)
{
	struct link_fault *fault = fault_list_add(&j->faults, kind, j->stats.matrix->size);

	for (uint32_t host = 0; host < fault->host_count; host++)
		fault->hosts[host] = host;
	fault->figures[DIR_SEND] = fault->figures[DIR_RECV] = figure;
	fault->standard = standard;
}

bool judge_rail(struct judgement *j, float standard)
{
	const struct link_stats *s = &j->stats;
	bool slow = s->measured && link_score_against(s, s->standard, standard) < s->limit;

	if (slow)
		judge_blame_rail(j, FAULT_RAIL, s->standard, standard);
	return slow;
}

static uint64_t pair_key(struct hop hop)
{
	return (uint64_t)MIN(hop.from, hop.to) << 32 | MAX(hop.from, hop.to);
}

static int by_pair(const void *a, const void *b)
{
	uint64_t first = pair_key(((const struct bad_link *)a)->hop),
		 second = pair_key(((const struct bad_link *)b)->hop);

	return (first > second) - (first < second);
}

static void blame_pairs(struct judgement *j, struct bad_link *links, size_t count)
{
	struct link_fault *fault = NULL;

	qsort(links, count, sizeof *links, by_pair);
	for (const struct bad_link *link = links; link < links + count; link++) {
		if (!fault || pair_key(link->hop) != pair_key(fault->sample)) {
			fault = add_fault(j, FAULT_PAIR, 2);
			fault->hosts[0] = MIN(link->hop.from, link->hop.to);
			fault->hosts[1] = MAX(link->hop.from, link->hop.to);
			fault->unreachable = link->figure == CELL_FAILED;
			fault->sample = link->hop;
		}
		if (!fault->unreachable)
			fault->figures[link->hop.from < link->hop.to ? DIR_SEND : DIR_RECV] = link->figure;
	}
}

/* Marks in @named the hosts that have about the most of @links, if that is enough. Returns false if not. */
static bool name_busiest(uint32_t size, const struct bad_link *links, size_t count, bool *named)
{
	uint32_t *degrees = new_array(size, uint32_t), most = 0;

	for (size_t i = 0; i < count; i++) {
		degrees[links[i].hop.from]++;
		degrees[links[i].hop.to]++;
	}
	for (uint32_t host = 0; host < size; host++)
		most = MAX(most, degrees[host]);
	for (uint32_t host = 0; host < size; host++)
		named[host] |= degrees[host] >= MAX(most - most / 8, LINKS_OF_A_PATH);
	free(degrees);
	return most >= LINKS_OF_A_PATH;
}

/* Moves the links of the named hosts to the front, and returns how many they are. */
static size_t take_named(struct bad_link *links, size_t count, const bool *named)
{
	size_t taken = 0;

	for (size_t i = 0; i < count; i++) {
		struct bad_link link = links[i];

		if (named[link.hop.from] || named[link.hop.to]) {
			links[i] = links[taken];
			links[taken++] = link;
		}
	}
	return taken;
}

static struct link_fault *blame_path(struct judgement *j, const struct bad_link *links, size_t count,
				     const bool *named)
{
	uint32_t size = j->stats.matrix->size, host_count = 0;
	float *figures = new_array(count, float);

	for (uint32_t host = 0; host < size; host++)
		host_count += named[host];
	struct link_fault *fault = add_fault(j, FAULT_PATH, host_count);

	for (uint32_t host = 0, *next = fault->hosts; host < size; host++)
		if (named[host])
			*next++ = host;
	fault->unreachable = links->figure == CELL_FAILED;
	fault->links = count;
	fault->sample = links->hop;
	for (enum link_dir dir = 0; dir < DIR_COUNT && !fault->unreachable; dir++) {
		size_t found = 0;

		for (size_t i = 0; i < count; i++)
			if (named[dir == DIR_SEND ? links[i].hop.from : links[i].hop.to])
				figures[found++] = links[i].figure;
		fault->figures[dir] = median_of(figures, found, j->stats.lower_is_better);
	}
	free(figures);
	return fault;
}

/* Too few to tell which end is nearer to the cause, so it names both. */
static void blame_scattered(struct judgement *j, const struct bad_link *links, size_t count)
{
	bool *named = new_array(j->stats.matrix->size, bool);

	for (size_t i = 0; i < count; i++)
		named[links[i].hop.from] = named[links[i].hop.to] = true;
	blame_path(j, links, count, named)->both_ends = true;
	free(named);
}

static bool is_one_pair(const struct bad_link *links, size_t count)
{
	return count < 2 || (count == 2 && pair_key(links[0].hop) == pair_key(links[1].hop));
}

void judge_blame_links(struct judgement *j, struct bad_link *links, size_t count, bool on_some_paths)
{
	bool *named = new_array(j->stats.matrix->size, bool);
	size_t taken = 0;

	while (name_busiest(j->stats.matrix->size, links + taken, count - taken, named))
		taken += take_named(links + taken, count - taken, named);
	if (taken)
		blame_path(j, links, taken, named);
	if (on_some_paths && !is_one_pair(links + taken, count - taken))
		blame_scattered(j, links + taken, count - taken);
	else
		blame_pairs(j, links + taken, count - taken);
	free(named);
}

/* Nothing came from it or nothing reached it, although its partners work with others. */
static bool is_unreachable(const struct link_stats *s, uint32_t host)
{
	const struct host_stats *own = s->hosts[host];
	uint32_t partners = 0;

	if ((own[DIR_SEND].measured || !own[DIR_SEND].failed) &&
	    (own[DIR_RECV].measured || !own[DIR_RECV].failed))
		return false;
	for (uint32_t other = 0; other < s->matrix->size; other++)
		partners += MIN(*matrix_cell(s->matrix, host, other), *matrix_cell(s->matrix, other, host)) ==
				    CELL_FAILED &&
			    s->hosts[other][DIR_SEND].measured + s->hosts[other][DIR_RECV].measured;
	return partners >= LINKS_TO_BLAME_A_HOST;
}

static bool has_healthy_partners(const struct link_stats *s, uint32_t host, enum link_dir dir)
{
	uint32_t partners = 0;

	for (uint32_t other = 0; other < s->matrix->size; other++)
		partners += link_stats_figure(s, hop_of(host, dir, other)) > 0 &&
			    link_score(s, s->hosts[other][!dir].top) >= s->limit;
	return partners >= LINKS_TO_BLAME_A_HOST;
}

static void blame_hosts(struct judgement *j,
			bool (*is_slow)(const struct judgement *, uint32_t, enum link_dir))
{
	for (uint32_t host = 0; host < j->stats.matrix->size; host++) {
		float figures[DIR_COUNT] = { 0 };

		for (enum link_dir dir = 0; dir < DIR_COUNT; dir++)
			if (is_slow(j, host, dir) && has_healthy_partners(&j->stats, host, dir))
				figures[dir] = j->stats.hosts[host][dir].median;
		if (figures[DIR_SEND] || figures[DIR_RECV])
			judge_blame_host(j, host, figures);
	}
}

static void blame_unexplained(struct judgement *j, bool failed)
{
	const struct link_stats *s = &j->stats;
	size_t most = failed ? s->failed : s->slow, count = 0;
	struct bad_link *links = new_array(most, struct bad_link);

	for (uint32_t from = 0; from < s->matrix->size && most; from++) {
		for (uint32_t to = 0; to < s->matrix->size; to++) {
			struct bad_link link = { { from, to }, *matrix_cell(s->matrix, from, to) };

			if ((link.figure == CELL_FAILED) == failed && judge_is_unexplained(j, link.hop))
				links[count++] = link;
		}
	}
	judge_blame_links(j, links, count, false);
	free(links);
}

void judge_matrix(struct judgement *j)
{
	for (uint32_t host = 0; host < j->stats.matrix->size; host++)
		if (is_unreachable(&j->stats, host))
			judge_blame_unreachable(j, host);
	blame_hosts(j, judge_host_is_slow);
	groups_find(j);
	for (uint32_t group = 1; group < j->group_count; group++)
		if (j->groups[group].figure[DIR_SEND] || j->groups[group].figure[DIR_RECV])
			judge_blame_group(j, group, j->groups[group].figure);
	blame_hosts(j, judge_host_is_mostly_slow);
	blame_unexplained(j, true);
	blame_unexplained(j, false);
}
