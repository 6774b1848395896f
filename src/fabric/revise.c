/* SPDX-License-Identifier: BSD-2-Clause */
/* Decides which of a run's own findings still stand, and what becomes of the links that nothing explains. */
#include "fabric/revise.h"

#include "fabric/confirm.h"
#include "result/result.h"
#include "util/fatal.h"
#include "util/json.h"

#include <string.h>

enum { MOST_PAIR_FINDINGS = 100 };

/* Counted apart for slow ones and dead ones. */
struct bad_links {
	size_t explained[2], unexplained[2];
	size_t conclusive[2]; /* of the unexplained */
};

struct named_pair {
	struct end_pair pair; /* the lower end first */
	struct bad_links links;
};

/* The ends and the pairs that a result's findings name. */
struct named_parts {
	const struct evidence *evidence;
	struct bad_links *of_end;
	struct named_pair *pairs;
	size_t pair_count;
};

static bool has_kind(const json_t *finding, const char *kind)
{
	return strcmp(text_at(finding, "kind"), kind) == 0;
}

static size_t count_ends(const json_t *finding)
{
	return json_array_size(json_object_get(finding, "ends"));
}

/* One past the last end, if a damaged file has no such end. The arrays have an item to spare. */
static uint32_t end_of(const struct evidence *e, const json_t *finding, size_t nth)
{
	uint64_t end = (uint64_t)json_integer_value(json_array_get(json_object_get(finding, "ends"), nth));

	return (uint32_t)MIN(end, e->fabric->end_count);
}

/* One that is slow only when its links run together has lost uplinks, which no link alone can show. */
static bool is_of_slow_group(const json_t *finding)
{
	return has_kind(finding, "slow_path") ||
	       (has_kind(finding, "slow_group") && !json_object_get(finding, "oversubscription"));
}

static bool is_of_group(const json_t *finding)
{
	if (has_kind(finding, "unreachable"))
		return count_ends(finding) > 2 ||
		       (json_object_get(finding, "links") && !json_object_get(finding, "exact"));
	return is_of_slow_group(finding);
}

static bool is_of_host(const json_t *finding)
{
	return count_ends(finding) == 1 && (has_kind(finding, "slow") || has_kind(finding, "unreachable"));
}

static bool is_of_pair(const json_t *finding)
{
	return count_ends(finding) == 2 &&
	       (has_kind(finding, "slow_pair") || has_kind(finding, "unreachable"));
}

static struct end_pair ordered(uint32_t one, uint32_t other)
{
	return (struct end_pair){ MIN(one, other), MAX(one, other) };
}

static struct named_pair *find_pair(const struct named_parts *n, uint32_t one, uint32_t other)
{
	struct end_pair pair = ordered(one, other);

	return bsearch(&pair, n->pairs, n->pair_count, sizeof *n->pairs, end_pair_compare);
}

static void count_link(struct bad_links *links, const struct evidence *e, const struct measured_link *link)
{
	(link->explained ? links->explained : links->unexplained)[!link->score]++;
	links->conclusive[!link->score] += !link->explained && link_is_conclusive(e, link);
}

static void named_parts_open(struct named_parts *n, const json_t *findings, const struct evidence *e)
{
	const json_t *finding;
	size_t i;

	*n = (struct named_parts){ e, new_array(e->fabric->end_count, struct bad_links),
				   new_array(json_array_size(findings), struct named_pair) };
	json_array_foreach(findings, i, finding)
		if (is_of_pair(finding))
			n->pairs[n->pair_count++].pair =
				ordered(end_of(e, finding, 0), end_of(e, finding, 1));
	qsort(n->pairs, n->pair_count, sizeof *n->pairs, end_pair_compare);
	for (const struct measured_link *link = e->links; link < e->links + e->count; link++) {
		if (link->score >= e->limit)
			continue;
		struct named_pair *named = find_pair(n, link->from, link->to);

		count_link(&n->of_end[link->from], e, link);
		count_link(&n->of_end[link->to], e, link);
		if (named)
			count_link(&named->links, e, link);
	}
}

static void named_parts_close(struct named_parts *n)
{
	free(n->of_end);
	free(n->pairs);
}

static bool is_located(const struct location *location, uint32_t end)
{
	for (uint32_t i = 0; i < location->count; i++)
		if (!location->faults[i].multipath && location->faults[i].suspects[0] == end)
			return true;
	return false;
}

/* A group only gives way to a cable or a switch. */
static bool group_is_explained(const struct named_parts *n, const struct location *location,
			       const json_t *finding, bool dead)
{
	size_t explained = 0, conclusive = 0;
	bool in_fabric = false;

	for (size_t nth = 0; nth < count_ends(finding); nth++) {
		explained += n->of_end[end_of(n->evidence, finding, nth)].explained[dead];
		conclusive += n->of_end[end_of(n->evidence, finding, nth)].conclusive[dead];
	}
	for (const struct located_fault *fault = location->faults; fault < location->faults + location->count;
	     fault++)
		in_fabric |= fault->confirmed && fault->suspects[0] >= n->evidence->fabric->end_count;
	return in_fabric && explained && !conclusive;
}

static bool is_explained(const struct named_parts *n, const struct location *location, const json_t *finding)
{
	const struct evidence *e = n->evidence;
	const char *figure = text_at(finding, "figure");
	uint32_t end = end_of(e, finding, 0);
	bool dead = has_kind(finding, "unreachable");
	const struct bad_links *links = &n->of_end[end];

	if (*figure && (strcmp(figure, "gbps") == 0) != (e->kind == SCORE_BANDWIDTH))
		return false;
	if (is_of_group(finding))
		return group_is_explained(n, location, finding, dead);
	if (is_of_pair(finding))
		links = &find_pair(n, end, end_of(e, finding, 1))->links;
	else if (!is_of_host(finding) || is_located(location, end))
		return false;
	return links->explained[dead] > links->unexplained[dead] && !links->conclusive[dead];
}

bool *findings_list_bad_paths(const json_t *result, const struct evidence *e)
{
	bool *on_bad_path = new_array(e->fabric->end_count, bool);
	const json_t *finding;
	size_t i;

	json_array_foreach(json_object_get(result, "findings"), i, finding)
		for (size_t nth = 0; is_of_slow_group(finding) && nth < count_ends(finding); nth++)
			on_bad_path[end_of(e, finding, nth)] = true;
	return on_bad_path;
}

static void mark_low_bandwidth(bool *blamed, const struct evidence *e, const json_t *findings)
{
	const json_t *finding;
	size_t i;

	json_array_foreach(findings, i, finding) {
		if (strcmp(text_at(finding, "figure"), "gbps") != 0 ||
		    !(is_of_host(finding) || is_of_slow_group(finding)))
			continue;
		for (size_t nth = 0; nth < count_ends(finding); nth++)
			blamed[end_of(e, finding, nth)] = true;
	}
}

void findings_hide_blamed_links(const json_t *result, struct evidence *e)
{
	if (e->kind != SCORE_LATENCY)
		return;
	bool *blamed = new_array(e->fabric->end_count, bool);
	size_t kept = 0;

	mark_low_bandwidth(blamed, e, json_object_get(result, "findings"));
	mark_low_bandwidth(blamed, e, json_object_get(result, "replaced"));
	for (const struct measured_link *link = e->links; link < e->links + e->count; link++)
		if (!link->score || link->score >= e->limit || !(blamed[link->from] || blamed[link->to]))
			e->links[kept++] = *link;
	e->count = kept;
	free(blamed);
}

/* The flow labels on which a link was slow are the way to find which uplink it is. */
static void pass_on_paths(json_t *result, const struct evidence *e, const json_t *old)
{
	const json_t *end = json_array_get(json_object_get(result, "ends"), end_of(e, old, 0));
	json_t *paths = json_object_get(old, "paths"), *finding;
	size_t i;

	json_array_foreach(json_object_get(result, "findings"), i, finding)
		if (paths && has_kind(finding, "slow_cable") &&
		    integer_at(finding, "rail") == integer_at(old, "rail") &&
		    json_equal(json_array_get(json_object_get(finding, "switches"), 0),
			       json_object_get(end, "switch")))
			object_add(finding, "{sO s[s]}", "paths", paths, "differences",
				   text_at(old, "message"));
}

void findings_revise(json_t *result, const struct evidence *e, const struct location *location,
		     const char *measured)
{
	json_t *findings = json_object_get(result, "findings"), *kept = json_array(), *finding;
	json_auto_t *replaced = json_array();
	struct named_parts named;
	size_t i;

	named_parts_open(&named, findings, e);
	json_array_foreach(findings, i, finding)
		json_array_append(is_explained(&named, location, finding) ? replaced : kept, finding);
	named_parts_close(&named);
	json_object_set_new(result, "findings", kept);
	location_to_result(result, e, location, measured);
	json_array_foreach(replaced, i, finding)
		pass_on_paths(result, e, finding);
	if (json_object_get(result, "replaced"))
		json_array_extend(json_object_get(result, "replaced"), replaced);
	else if (json_array_size(replaced))
		json_object_set(result, "replaced", replaced);
}

/* Puts at @open, by their lower end and then their higher, the bad links that no finding speaks of. */
static size_t list_open_links(const json_t *findings, const struct evidence *e, struct measured_link *open)
{
	bool *blamed = new_array(e->fabric->end_count, bool);
	struct named_parts named;
	const json_t *finding;
	size_t i, count = 0;

	named_parts_open(&named, findings, e);
	json_array_foreach(findings, i, finding)
		for (size_t nth = 0; !is_of_pair(finding) && nth < count_ends(finding); nth++)
			blamed[end_of(e, finding, nth)] = true;
	for (const struct measured_link *link = e->links; link < e->links + e->count; link++) {
		if (!link_is_unexplained(e, link) || !link_is_conclusive(e, link) ||
		    find_pair(&named, link->from, link->to))
			continue;
		if (link->score && (blamed[link->from] || blamed[link->to]))
			continue;
		open[count] = *link;
		open[count].from = MIN(link->from, link->to);
		open[count++].to = MAX(link->from, link->to);
	}
	qsort(open, count, sizeof *open, end_pair_compare);
	named_parts_close(&named);
	free(blamed);
	return count;
}

void findings_add_pairs(json_t *result, const struct evidence *e, const char *measured)
{
	struct measured_link *open = new_array(e->count, struct measured_link);
	size_t count = list_open_links(json_object_get(result, "findings"), e, open), named = 0, left = 0;
	struct error what = { 0 };

	for (size_t i = 0; i < count; i++) {
		bool both_ways = i + 1 < count && !end_pair_compare(&open[i], &open[i + 1]);

		/* One slow figure may be chance. */
		if ((both_ways || open[i].alone || !open[i].score) && named++ < MOST_PAIR_FINDINGS)
			pair_to_result(result, e, &open[i], measured);
		else
			left += 1 + both_ways;
		i += both_ways;
	}
	free(open);
	if (!left)
		return;
	error_set(&what, "unexplained", "run 'rdmameter cluster' with --topology, which tests them again",
		  "bad links that no host, cable or switch explains: %zu (%s)", left, measured);
	result_not_judged(result, &what);
}

void locate_links(json_t *result, const struct fabric *fabric, struct measured_link *links, size_t count,
		  float limit, const char *measured)
{
	struct evidence evidence = { fabric, links, count, limit };
	struct location location;

	fabric_to_result(result, fabric);
	locate(&location, &evidence);
	location_to_result(result, &evidence, &location, measured);
	findings_add_pairs(result, &evidence, measured);
	location_close(&location);
}
