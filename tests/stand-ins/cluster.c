/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * simulated-cluster HOSTS SEED FAULTS [OPTION...]
 *
 * Runs `rdmameter cluster` with made-up links in place of MPI and devices. Every reading has 3% of
 * Gaussian noise, and one in 2,000 is halved for no reason. What is slow has from 10% to 70% of its due.
 * The last line on standard error is JSON: what was planted, and what was found.
 *
 * The hosts are on leaves of a quarter of them, but 4 to 32. These variables, with SIMULATED_ before them:
 *   KINDS     what may be planted, of host,pair,group,path,rail; by default hosts and pairs
 *   RAILS     how many
 *   ROCE      1: a link between leaves takes one of 16 paths, by a hash of its hosts and flow label
 *   RATIO     each leaf's uplinks are oversubscribed by this much; with LEAF, only that leaf's, from 1
 *   SHARE     every link has only this share of its due; LIGHT is the same, unless its load is heavy
 *   FIRMWARE  of the adapters
 *   STARVED   the chance that a reading is starved, and so has 30% of its due
 *   BUSY      every link of the host with this number is starved
 *   CROWDED   every reading but a retest is starved, and has this share of its due
 *   GIVE_UP   a link with less than this share of its due is given up, unless it is a retest
 *   FLAP      the reading with this number fails; for CORRUPT, its data is wrong
 */
#include "cluster/sweep.h"
#include "fabric/link_stats.h"
#include "result/result.h"
#include "util/fatal.h"
#include "util/text.h"

#include <math.h>
#include <string.h>

#define NO_HOST UINT32_MAX

enum { MOST_FAULTS = 16, LINE_GBPS = 400, HEALTHY_GBPS = 390, HEALTHY_NS = 1900, GLITCH_EVERY = 2000 };
enum { PATHS = 16, MOST_SLOW_PATHS = 4, MOST_DRAWS = 10000 };
enum planted_kind { HOST, PAIR, GROUP, PATH, RAIL, KIND_COUNT };

static const char *const kind_names[] = { "host", "pair", "group", "path", "rail" };

struct fault {
	enum planted_kind kind;
	unsigned rail;
	uint32_t host, other;	/* of a group or a path, @host is any on the leaf */
	float share[DIR_COUNT]; /* of its due that @host gets; 0 if it is unreachable */
	bool one_uplink;	/* a group's links also share what is left */
	unsigned slow_paths;
};

/* The links of this turn at a host, and those that leave and enter a leaf. */
struct load {
	uint32_t host[DIR_COUNT], leaf[DIR_COUNT];
	bool described;
};

struct world {
	const struct cluster_request *request;
	uint32_t size, leaf_size;
	unsigned short seed[3];
	unsigned rails, fault_count;
	struct fault faults[MOST_FAULTS];
	struct load *loads; /* rail by rail */
	json_int_t turns, retests, readings;
	bool roce;
	double ratio, ratio_leaf, share, light_share, starved_chance, busy_host, flap, corrupt, give_up,
		crowded;
};

static uint32_t draw_below(struct world *w, uint32_t limit)
{
	return (uint32_t)(erand48(w->seed) * limit);
}

static uint32_t leaf_of(const struct world *w, uint32_t host)
{
	return host / w->leaf_size;
}

static bool touches(const struct fault *fault, uint32_t host)
{
	return host != NO_HOST && fault->kind <= PAIR && (fault->host == host || fault->other == host);
}

/* Whether @a leaves nothing of @b to be seen. A slow host may well be cut off from another. */
static bool hides(const struct world *w, const struct fault *a, const struct fault *b)
{
	uint32_t leaf = leaf_of(w, a->host);

	if (a->rail != b->rail)
		return false;
	switch (a->kind) {
	case HOST:
		return touches(b, a->host) && !(a->share[DIR_SEND] && b->kind == PAIR && !b->share[DIR_SEND]);
	case PAIR:
		return touches(b, a->host) && touches(b, a->other);
	case GROUP:
		if (b->kind == PAIR)
			return b->share[DIR_SEND] &&
			       (leaf_of(w, b->host) == leaf) != (leaf_of(w, b->other) == leaf);
		return (b->kind == GROUP || b->kind == PATH) && leaf_of(w, b->host) == leaf;
	case PATH:
		return b->kind == PATH && leaf_of(w, b->host) == leaf;
	default:
		return b->kind == RAIL;
	}
}

/* Something must stay healthy to compare with: one rail, and on each rail more than half of the leaves. */
static bool leaves_enough(const struct world *w, const struct fault *fault)
{
	unsigned alike = 1;

	for (const struct fault *f = w->faults; f < w->faults + w->fault_count; f++)
		alike += f->kind == fault->kind && (f->kind == RAIL || f->rail == fault->rail);
	if (fault->kind == RAIL)
		return alike < w->rails;
	/* The last leaf may have a single host, whose uplink is as good as its own. */
	if (fault->kind >= GROUP && leaf_of(w, fault->host) == leaf_of(w, w->size))
		return false;
	return fault->kind != GROUP || 2 * alike * w->leaf_size <= w->size;
}

static void plant(struct world *w, const char *kinds)
{
	struct fault fault = { draw_below(w, KIND_COUNT), draw_below(w, w->rails), draw_below(w, w->size),
			       NO_HOST };
	float share = (float)(0.1 + 0.6 * erand48(w->seed));
	unsigned dirs = fault.kind <= PAIR ? draw_below(w, 4) : 1 + draw_below(w, 3);

	if (fault.kind == PAIR)
		fault.other = draw_below(w, w->size);
	for (enum link_dir dir = 0; dir < DIR_COUNT && dirs; dir++)
		fault.share[dir] = dirs & 1 << dir || fault.kind >= PATH ? share : 1;
	fault.one_uplink = draw_below(w, 2);
	fault.slow_paths = 1 + draw_below(w, MOST_SLOW_PATHS);
	for (unsigned i = 0; i < w->fault_count; i++)
		if (hides(w, &fault, &w->faults[i]) || hides(w, &w->faults[i], &fault))
			return;
	if (strstr(kinds, kind_names[fault.kind]) && fault.host != fault.other && leaves_enough(w, &fault))
		w->faults[w->fault_count++] = fault;
}

static struct load *load_at(const struct world *w, unsigned rail, uint32_t place)
{
	return &w->loads[(size_t)rail * w->size + place];
}

/* As a switch does. Without a flow label, each new QP has another. */
static unsigned path_of(struct world *w, const struct turn_link *link, uint32_t leaf)
{
	uint64_t hash = link->flow_label ?: draw_below(w, UINT16_MAX);

	hash = hash << 48 ^ (uint64_t)leaf << 32 ^ (uint64_t)link->hop.from << 16 ^ link->hop.to;
	for (int round = 0; round < 3; round++)
		hash = (hash ^ hash >> 31) * 0x9e3779b97f4a7c15U;
	return (hash >> 32) % PATHS;
}

/* What @f leaves of a link whose end in direction @dir is @own. */
static double share_left(struct world *w, const struct fault *f, const struct turn_link *link,
			 enum link_dir dir, bool bandwidth)
{
	uint32_t own = dir == DIR_SEND ? link->hop.from : link->hop.to;
	uint32_t other = dir == DIR_SEND ? link->hop.to : link->hop.from, leaf = leaf_of(w, f->host);

	if (f->kind <= PAIR)
		return own == f->host && (f->kind == HOST || other == f->other) ? f->share[dir] : 1;
	if (leaf_of(w, own) != leaf || leaf_of(w, other) == leaf || f->share[dir] == 1)
		return 1;
	if (f->kind == PATH)
		return path_of(w, link, leaf) < f->slow_paths ? f->share[dir] : 1;
	return f->share[dir] /
	       (f->one_uplink && bandwidth ? (double)load_at(w, link->rail, leaf)->leaf[dir] : 1);
}

static double share_of_uplinks(const struct world *w, const struct turn_link *link)
{
	uint32_t leaves[] = { leaf_of(w, link->hop.from), leaf_of(w, link->hop.to) };
	double share = 1;

	for (enum link_dir dir = 0; dir < DIR_COUNT && w->ratio && leaves[0] != leaves[1]; dir++)
		if (!w->ratio_leaf || w->ratio_leaf == leaves[dir] + 1)
			share = MIN(share,
				    w->leaf_size / w->ratio / load_at(w, link->rail, leaves[dir])->leaf[dir]);
	return share;
}

static double share_of(struct world *w, const struct turn_link *link, bool bandwidth)
{
	double share = bandwidth ? share_of_uplinks(w, link) : 1,
	       rail_share = w->share * (link->heavy ? 1 : w->light_share);

	for (const struct fault *f = w->faults; f < w->faults + w->fault_count; f++) {
		if (f->rail != link->rail)
			continue;
		if (f->kind == RAIL)
			rail_share *= f->share[DIR_SEND];
		for (enum link_dir dir = 0; dir < DIR_COUNT && f->kind != RAIL; dir++)
			share = fmin(share, share_left(w, f, link, dir, bandwidth));
	}
	return share * rail_share;
}

static double noise(struct world *w)
{
	double gaussian = sqrt(-2 * log(1 - erand48(w->seed))) * cos(2 * M_PI * erand48(w->seed));

	return (1 + 0.03 * gaussian) * (draw_below(w, GLITCH_EVERY) ? 1 : 0.5);
}

static json_t *describe_ends(struct world *w, const struct turn_link *link)
{
	struct load *from = load_at(w, link->rail, link->hop.from),
		    *to = load_at(w, link->rail, link->hop.to);

	if (from->described && to->described)
		return NULL;
	from->described = to->described = true;
	json_t *end = json_pack("{ss sb ss sf ss}", "transport", "verbs", "rdma", true, "link",
				w->roce ? "Ethernet" : "InfiniBand", "line_gbps", (double)LINE_GBPS,
				"firmware", getenv("SIMULATED_FIRMWARE") ?: "28.39.1002");

	return json_pack("{s[Oo]}", "ends", end, end);
}

static struct link_reading read_link(struct world *w, const struct link_turn *turn,
				     const struct turn_link *link)
{
	const struct flow *flow = &w->request->flows[turn->flow];
	struct hop hop = link->hop;
	double share = share_of(w, link, flow->test == TEST_BW) * noise(w);
	struct error why = { .step = "connect" };
	bool starved = hop.from + 1 == w->busy_host || hop.to + 1 == w->busy_host ||
		       (w->starved_chance && erand48(w->seed) < w->starved_chance);

	if (starved)
		share *= 0.3;
	if (w->crowded && !turn->retest) {
		starved = true;
		share *= w->crowded;
	}
	bool given_up = !turn->retest && share < w->give_up;

	if ((double)++w->readings == w->corrupt)
		error_set(&why, "corrupt", NULL, "byte 7 is wrong");
	else if (!share || given_up || (double)w->readings == w->flap)
		error_set(&why, "stalled", NULL, "nothing arrived");
	if (error_held(&why))
		return (struct link_reading){ CELL_FAILED, 0, json_pack("{so}", "error", error_to_json(&why)),
					      .given_up = given_up };
	double sharers = MAX(load_at(w, link->rail, hop.from)->host[DIR_SEND],
			     load_at(w, link->rail, hop.to)->host[DIR_RECV]);
	double cell = flow->test == TEST_LAT ? HEALTHY_NS / share : HEALTHY_GBPS * share / sharers;

	return (struct link_reading){ (float)cell, 1, describe_ends(w, link), starved };
}

static void add_load(struct world *w, const struct link_turn *turn, int links)
{
	for (const struct turn_link *link = turn->links; link < turn->links + turn->count; link++) {
		uint32_t ends[] = { link->hop.from, link->hop.to };

		for (enum link_dir dir = 0; dir < DIR_COUNT; dir++) {
			load_at(w, link->rail, ends[dir])->host[dir] += links;
			if (leaf_of(w, ends[0]) != leaf_of(w, ends[1]))
				load_at(w, link->rail, leaf_of(w, ends[dir]))->leaf[dir] += links;
		}
	}
}

static int measure(void *context, const struct link_turn *turn, struct link_reading *readings,
		   struct error *err)
{
	struct world *w = context;

	(void)err;
	*(turn->retest ? &w->retests : &w->turns) += 1;
	add_load(w, turn, 1);
	for (size_t i = 0; i < turn->count; i++)
		readings[i] = read_link(w, turn, &turn->links[i]);
	add_load(w, turn, -1);
	return 0;
}

static void ignore_progress(void *context, const json_t *row, uint32_t turn, uint32_t turns)
{
	(void)context, (void)row, (void)turn, (void)turns;
}

static int open_layout(const struct world *w, struct cluster_layout *layout, struct error *err)
{
	json_auto_t *host_infos = json_array(), *adapters = json_object();

	for (unsigned rail = 0; rail < w->rails; rail++)
		json_object_set_new(adapters, FORMAT("simulated%u:1", rail), json_true());
	for (uint32_t i = 1; i <= w->size; i++)
		json_array_append_new(host_infos,
				      json_pack("{so so sO}", "host", json_sprintf("node%u", i), "machine",
						json_sprintf("%u", i), "adapters", adapters));
	if (layout_open(layout, host_infos, &w->request->settings, err))
		return -1;
	layout->rails_at_once = w->rails;
	for (unsigned rail = 0; rail < w->rails; rail++)
		layout->rails[rail].has_flow_labels = w->roce;
	return 0;
}

static bool names_host(const struct world *w, const struct fault *f, uint32_t host)
{
	if (f->kind <= PAIR)
		return touches(f, host);
	return f->kind == RAIL || leaf_of(w, host) == leaf_of(w, f->host);
}

static const char *direction_of(const struct fault *f)
{
	enum link_dir out = f->other < f->host ? DIR_RECV : DIR_SEND;

	if (!f->share[out])
		return NULL;
	if (f->share[out] == 1)
		return "receiving";
	return f->share[!out] == 1 ? "sending" : "both";
}

/* In the words of a finding. */
static json_t *fault_to_json(const struct world *w, const struct fault *f)
{
	static const char *const kinds[] = { "slow", "slow_pair", "slow_group", "slow_path", "slow_rail" };
	json_t *hosts = json_array();

	for (uint32_t host = 0; host < w->size; host++)
		if (names_host(w, f, host))
			json_array_append_new(hosts, json_sprintf("node%u", host + 1));
	return json_pack("{ss so si ss* sf si}", "kind", direction_of(f) ? kinds[f->kind] : "unreachable",
			 "hosts", hosts, "rail", f->rail, "direction", direction_of(f), "share",
			 MIN(f->share[0], f->share[1]), "slow_paths", f->kind == PATH ? f->slow_paths : 0);
}

static int simulate(struct world *w, struct cluster_request *request)
{
	json_t *planted = json_array();
	struct error err = { 0 };
	struct cluster_layout layout;

	if (open_layout(w, &layout, &err) == 0)
		sweep_run(request, &layout, &(struct link_runner){ measure, ignore_progress, .context = w },
			  &err);
	for (unsigned i = 0; i < w->fault_count; i++)
		json_array_append_new(planted, fault_to_json(w, &w->faults[i]));
	json_auto_t *summary = json_pack("{so sO sI sI}", "planted", planted, "found",
					 json_object_get(request->output.result, "findings"), "turns",
					 w->turns, "retests", w->retests);
	int status = output_close(&request->output, &err);

	json_dumpf(summary, stderr, 0);
	layout_close(&layout);
	return status;
}

static double setting(const char *name)
{
	return strtod(getenv(FORMAT("SIMULATED_%s", name)) ?: "0", NULL);
}

static void read_settings(struct world *w)
{
	w->leaf_size = MIN(MAX(w->size / 4, 4), 32);
	w->rails = (unsigned)setting("RAILS") ?: 1;
	w->roce = setting("ROCE");
	w->ratio = setting("RATIO");
	w->ratio_leaf = setting("LEAF");
	w->share = setting("SHARE") ?: 1;
	w->light_share = setting("LIGHT") ?: 1;
	w->starved_chance = setting("STARVED");
	w->busy_host = setting("BUSY");
	w->give_up = setting("GIVE_UP");
	w->crowded = setting("CROWDED");
	w->flap = setting("FLAP");
	w->corrupt = setting("CORRUPT");
}

int main(int argc, char **argv)
{
	static struct cluster_request request;
	struct error err = { 0 };

	if (argc < 4)
		return EXIT_USAGE;
	unsigned long seed = strtoul(argv[2], NULL, 10) * 2654435761U, faults = strtoul(argv[3], NULL, 10);
	struct world w = { &request, strtoul(argv[1], NULL, 10), .seed = { 1, seed, seed >> 16 } };

	if (w.size < 3 * MAX(faults, 1) || faults > MOST_FAULTS)
		return EXIT_USAGE;
	read_settings(&w);
	for (int draws = 0; w.fault_count < faults; draws++) {
		if (draws == MOST_DRAWS)
			return EXIT_USAGE;
		plant(&w, getenv("SIMULATED_KINDS") ?: "host,pair");
	}
	argv[2] = "rdmameter";
	argv[3] = "cluster";
	if (cluster_parse(&cluster_command, argv + 2, &request, &err) ||
	    output_open(&request.output, &cluster_view, argv + 2, &err))
		return command_finish(&err);
	w.loads = new_array((size_t)w.size * w.rails, struct load);
	int status = simulate(&w, &request);

	free(w.loads);
	return status;
}
