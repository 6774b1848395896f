/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * simulated-fabric TOPOLOGY ROUTES MODE TRIALS [RESULT]
 *
 * Each trial draws up to three slow or dead parts, measures links with 3% noise, locates, and compares the
 * findings with the truth. It prints the counts as JSON, and saves the last trial's measurements as RESULT.
 * It draws no part that no route uses, and no cable on a switch that is faulty itself.
 * An adapter's rail is the number that its device's name ends with. MODE is
 *   saved      all pairs, and nothing measured afterwards
 *   no-routes  the same, but location is not given the routes
 *   cover      the cover pattern, and then the deciding links
 *   crowded    all pairs, of which a third were halved by other traffic, and then the deciding links
 */
#include "fabric/describe.h"
#include "fabric/in_result.h"
#include "fabric/read/read.h"
#include "report/access.h"
#include "report/file.h"
#include "result/matrix.h"
#include "util/fatal.h"

#include <math.h>

enum sim_mode { SAVED, NO_ROUTES, COVER, CROWDED };
enum { MOST_FAULTS = 3 };
#define HEALTHY_GBPS 390

struct simulation {
	struct topology topology, without_routes;
	struct fabric fabric;
	struct cover cover;
	json_t *ends;
	enum sim_mode mode;
	uint32_t hosts;

	float *shares; /* for each way, what it lets by */
	uint32_t faults[MOST_FAULTS], fault_count;
	bool acknowledged; /* a link also fails if its way back is dead */

	int faults_drawn, exact, in_pair, in_set, false_blame, false_pass, not_judged, deciding_links;
};

static float least_share(const struct simulation *s, uint32_t from, uint32_t to)
{
	struct way_list list;
	float share = 1;

	ways_find(&list, &s->fabric, (struct end_pair){ from, to }, true);
	for (uint32_t i = 0; i < list.count; i++)
		share = MIN(share, s->shares[list.ways[i]]);
	return share;
}

static float cell_of(const struct simulation *s, uint32_t from, uint32_t to)
{
	float share = least_share(s, from, to);
	double noise = sqrt(-2 * log(1 - drand48())) * cos(2 * M_PI * drand48());

	if (!share || (s->acknowledged && !least_share(s, to, from)))
		return CELL_FAILED;
	return (float)(HEALTHY_GBPS * share * (1 + 0.03 * noise));
}

static int measure(void *simulation, const json_t *row UNUSED, const struct cover_link *links, size_t count,
		   float *cells, struct error *err UNUSED)
{
	struct simulation *s = simulation;

	for (size_t i = 0; i < count; i++)
		cells[i] = cell_of(s, links[i].from, links[i].to);
	s->deciding_links += (int)count;
	return 0;
}

static bool is_plugged_into(const struct simulation *s, struct part part, struct part sw)
{
	const struct switch_port *ports = s->topology.ports;

	if (sw.kind != PART_SWITCH || part.kind == PART_SWITCH)
		return false;
	if (part.kind == PART_END)
		return adapter_leaf(&s->topology, s->fabric.ends[part.index].adapter) == sw.index;
	return ports[2 * (size_t)part.index].owner == sw.index ||
	       ports[2 * (size_t)part.index + 1].owner == sw.index;
}

static bool is_crossed(const struct simulation *s, const struct fabric_switch *sw)
{
	for (uint32_t i = 0; i < sw->port_count; i++)
		if (s->cover.used[sw->ports[i]])
			return true;
	return sw->adapters;
}

/* Nothing can show a part that no route uses, or a cable on a switch that is bad as a whole. */
static bool can_be_seen(const struct simulation *s, uint32_t number)
{
	struct part part = part_from_number(&s->fabric, number);

	for (uint32_t i = 0; i < s->fault_count; i++) {
		struct part other = part_from_number(&s->fabric, s->faults[i]);

		if (s->faults[i] == number || is_plugged_into(s, part, other) ||
		    is_plugged_into(s, other, part))
			return false;
	}
	if (part.kind == PART_SWITCH)
		return is_crossed(s, &s->topology.switches[part.index]);
	return part.kind != PART_CABLE ||
	       (s->cover.used[2 * (size_t)part.index] && s->cover.used[2 * (size_t)part.index + 1]);
}

/* Half are cables between switches, a third switches, and the rest hosts' cables. */
static uint32_t draw_part(const struct simulation *s)
{
	double kind = drand48();

	if (kind < 1 / 2.0)
		return s->fabric.end_count + lrand48() % (s->topology.port_count / 2);
	if (kind < 5 / 6.0)
		return part_of_switch(&s->fabric, 0, lrand48() % s->topology.switch_count);
	return lrand48() % s->fabric.end_count;
}

static void draw_faults(struct simulation *s, uint32_t count)
{
	for (uint32_t way = 0; way < 2 * part_count(&s->fabric); way++)
		s->shares[way] = 1;
	s->acknowledged = drand48() < 0.75;
	for (s->fault_count = 0; s->fault_count < count;) {
		uint32_t part = draw_part(s);
		float share = drand48() < 1 / 3.0 ? 0 : (float)(0.1 + 0.6 * drand48());
		bool one_way =
			share && part_from_number(&s->fabric, part).kind != PART_SWITCH && drand48() < 0.25;

		if (!can_be_seen(s, part))
			continue;
		s->faults[s->fault_count++] = part;
		s->shares[2 * (size_t)part] = s->shares[2 * (size_t)part + 1] = share;
		if (one_way)
			s->shares[2 * (size_t)part + lrand48() % 2] = 1;
	}
}

static json_t *measure_rail(const struct simulation *s, uint32_t rail)
{
	json_t *row = row_new("cluster", json_pack("{si}", "rail", rail), 0);
	uint32_t first = rail * s->hosts;
	struct matrix matrix;

	if (matrix_open(&matrix, s->hosts, &(struct error){ 0 }))
		fatal("no room for a matrix");
	for (const struct cover_link *link = s->cover.links;
	     s->mode == COVER && link < s->cover.links + s->cover.count; link++)
		if (link->from / s->hosts == rail)
			*matrix_cell(&matrix, link->from - first, link->to - first) =
				cell_of(s, link->from, link->to);
	for (uint32_t from = 0; s->mode != COVER && from < s->hosts; from++) {
		for (uint32_t to = 0; to < s->hosts; to++) {
			float cell = from == to ? CELL_UNTRIED : cell_of(s, first + from, first + to);

			*matrix_cell(&matrix, from, to) =
				s->mode == CROWDED && cell > 0 && drand48() < 1 / 3.0 ? cell / 2 : cell;
		}
	}
	object_add(row, "{ss ss si si si so}", "step", "bw", "op", "write", "size_bytes", 65536, "gbps",
		   HEALTHY_GBPS, "threshold_percent", 20, "matrix", matrix_to_json(&matrix, "gbps", first));
	matrix_close(&matrix);
	return row;
}

static bool lists_switch(const struct simulation *s, const json_t *named, uint32_t sw)
{
	return count_at(named, "switches") == 1 && !count_at(named, "ends") &&
	       strcmp(json_string_value(item_at(named, "switches", 0)), s->topology.switches[sw].name) == 0;
}

/* Without routes, a finding is of switches and their cables. */
static bool is_part(const struct simulation *s, const json_t *named, uint32_t number)
{
	struct part part = part_from_number(&s->fabric, number);

	if (part.kind == PART_END)
		return count_at(named, "ends") == 1 &&
		       json_integer_value(item_at(named, "ends", 0)) == part.index;
	if (part.kind == PART_SWITCH)
		return lists_switch(s, named, part.index) && text_is(named, "kind", "slow_switch");
	if (s->mode == NO_ROUTES &&
	    (lists_switch(s, named, s->topology.ports[2 * (size_t)part.index].owner) ||
	     lists_switch(s, named, s->topology.ports[2 * (size_t)part.index + 1].owner)))
		return !flag_at(named, "exact");
	json_auto_t *cable = cable_to_json(&s->topology, part.index);

	return json_equal(json_object_get(cable, "switches"), json_object_get(named, "switches")) &&
	       json_equal(json_object_get(cable, "ports"), json_object_get(named, "ports"));
}

static bool names_part(const struct simulation *s, const json_t *finding, uint32_t number)
{
	for_each_at(other, finding, "alternatives")
		if (is_part(s, other, number))
			return true;
	return is_part(s, finding, number);
}

static void print_missed(const struct simulation *s, uint32_t missed)
{
	fputs("missed:", stderr);
	for (uint32_t i = 0; i < s->fault_count; i++) {
		struct part part = part_from_number(&s->fabric, s->faults[i]);

		fputs(s->faults[i] == missed ? " *" : " ", stderr);
		if (part.kind == PART_END)
			fputs(s->topology.adapters[s->fabric.ends[part.index].adapter].name, stderr);
		else if (part.kind == PART_CABLE)
			fputs(cable_name_of(&s->topology, part.index).text, stderr);
		else
			fputs(s->topology.switches[part.index].name, stderr);
		fprintf(stderr, " (%.2f %.2f)", s->shares[2 * (size_t)s->faults[i]],
			s->shares[2 * (size_t)s->faults[i] + 1]);
	}
	fputc('\n', stderr);
}

static void score_findings(struct simulation *s, const json_t *result)
{
	size_t fewest[MOST_FAULTS] = { SIZE_MAX, SIZE_MAX, SIZE_MAX };
	bool blames_healthy = false;

	for_each_at(finding, result, "findings") {
		bool is_true = false;

		for (uint32_t i = 0; i < s->fault_count; i++) {
			if (!names_part(s, finding, s->faults[i]))
				continue;
			fewest[i] = MIN(fewest[i], flag_at(finding, "exact")
							   ? 1
							   : MAX(2, 1 + count_at(finding, "alternatives")));
			is_true = true;
		}
		if (!is_true && !blames_healthy)
			fprintf(stderr, "healthy: %s\n", text_at(finding, "message"));
		blames_healthy |= !is_true;
	}
	for (uint32_t i = 0; i < s->fault_count; i++) {
		if (fewest[i] == SIZE_MAX)
			print_missed(s, s->faults[i]);
		s->exact += fewest[i] == 1;
		s->in_pair += fewest[i] == 2;
		s->in_set += fewest[i] > 2 && fewest[i] < SIZE_MAX;
	}
	s->faults_drawn += (int)s->fault_count;
	s->false_blame += blames_healthy;
	s->false_pass += s->fault_count && !count_at(result, "findings") && !count_at(result, "not_judged");
	s->not_judged += count_at(result, "not_judged") > 0;
}

static int run_trial(struct simulation *s, int trial, const char *path, struct error *err)
{
	json_auto_t *result = result_new("cluster", (char *[]){ NULL });
	bool live = s->mode == COVER || s->mode == CROWDED;
	struct fabric known = s->fabric;
	struct saved_file file;

	srand48(pair_hash(trial, s->fabric.end_count));
	draw_faults(s, MOST_FAULTS - trial % (MOST_FAULTS + 1));
	json_object_set(result, "ends", s->ends);
	for (uint32_t rail = 0; rail < s->fabric.rail_count; rail++)
		append_at(result, "results", measure_rail(s, rail));
	if (path && (file_prepare(&file, "RESULT", path, err) || file_save_result(&file, result, err)))
		return -1;
	if (s->mode == NO_ROUTES)
		known.topology = &s->without_routes;
	if (locate_in_result(result, &known, live ? &(struct link_meter){ measure, s } : NULL,
			     &(struct link_counts){ 0 }, err))
		return -1;
	score_findings(s, result);
	return 0;
}

static json_t *list_ends(const struct topology *t)
{
	json_t *ends = json_array();

	for (int rail = 0; rail < FABRIC_MAX_RAILS; rail++)
		for (const struct fabric_adapter *a = t->adapters; a < t->adapters + t->adapter_count; a++)
			if (strchr(a->device, '_') && strtol(strchr(a->device, '_') + 1, NULL, 10) == rail)
				json_array_append_new(ends,
						      json_pack("{ss ss si ss}", "host", a->host, "device",
								a->device, "rail", rail, "port_guid",
								FORMAT("%#llx", (long long)a->guid)));
	return ends;
}

/* Checks the plan apart from the planner: how often two links of a round share an end or a cable. */
static int count_clashes(const struct simulation *s, int *ways_missed)
{
	uint32_t cables_end = part_of_switch(&s->fabric, 0, 0), *last_round = new_array(cables_end, uint32_t);
	bool *crossed = new_array(2 * (size_t)cables_end, bool);
	int clashes = 0;

	for (const struct cover_link *link = s->cover.links; link < s->cover.links + s->cover.count; link++) {
		struct way_list list;

		ways_find(&list, &s->fabric, (struct end_pair){ link->from, link->to }, true);
		for (const uint32_t *way = list.ways; way < list.ways + list.count && *way / 2 < cables_end;
		     way++) {
			clashes += last_round[*way / 2] > link->round;
			last_round[*way / 2] = link->round + 1;
			crossed[*way] = true;
		}
	}
	for (uint32_t way = 0; way < 2 * cables_end; way++)
		*ways_missed += !crossed[way];
	free(crossed);
	free(last_round);
	return clashes;
}

int main(int argc, char **argv)
{
	static const char *const modes[] = { "saved", "no-routes", "cover", "crowded", NULL };
	static struct simulation s;
	struct error err = { 0 };
	int ways_missed = 0;

	if (argc < 5 || text_find(modes, argv[3]) < 0)
		fatal("usage: simulated-fabric TOPOLOGY ROUTES saved|no-routes|cover|crowded TRIALS "
		      "[RESULT]");
	if (topology_read(&s.topology, argv[1], argv[2], &err) ||
	    topology_read(&s.without_routes, argv[1], NULL, &err))
		fatal(err.message);
	int trials = (int)strtol(argv[4], NULL, 10);

	s.mode = text_find(modes, argv[3]);
	s.ends = list_ends(&s.topology);
	fabric_join(&s.fabric, &s.topology, s.ends);
	cover_plan(&s.cover, &s.fabric);
	s.hosts = s.fabric.end_count / s.fabric.rail_count;
	s.shares = new_array(2 * (size_t)part_count(&s.fabric), float);
	for (int trial = 0; trial < trials; trial++)
		if (run_trial(&s, trial, trial == trials - 1 ? argv[5] : NULL, &err))
			fatal(err.message);
	int clashes = count_clashes(&s, &ways_missed);

	printf("{\"trials\": %d, \"faults\": %d, \"exact\": %d, \"in_pair\": %d, \"in_set\": %d, "
	       "\"false_blame\": %d, "
	       "\"false_pass\": %d, \"not_judged\": %d, \"deciding_links\": %d, \"rounds\": %u, \"clashes\": "
	       "%d, "
	       "\"ways_missed\": %d}\n",
	       trials, s.faults_drawn, s.exact, s.in_pair, s.in_set, s.false_blame, s.false_pass,
	       s.not_judged, s.deciding_links, s.cover.rounds, clashes, ways_missed);
	return 0;
}
