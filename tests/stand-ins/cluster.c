/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * simulated-cluster HOSTS SEED FAULTS [OPTION...]
 *
 * Runs `rdmameter cluster` with made-up links in place of MPI and devices. Every reading has 3% of
 * Gaussian noise, and one in 2,000 is halved for no reason. A slow host or pair has from 10% to 70%
 * of its due. The last line on standard error is JSON: what was planted, and what was found.
 *
 * A starved reading has 30% of its due. SIMULATED_STARVED is the chance of one, and every link of the
 * host with the number SIMULATED_BUSY is starved. The reading with the number SIMULATED_FLAP fails.
 */
#include "cluster/diagnose.h"
#include "cluster/sweep.h"
#include "result/result.h"
#include "util/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define NO_HOST UINT32_MAX

enum { MOST_FAULTS = 16, HEALTHY_GBPS = 390, HEALTHY_NS = 1900, GLITCH_EVERY = 2000 };

struct fault {
	uint32_t host, other;
	float share[DIR_COUNT]; /* of its due that @host gets; 0 if it is unreachable */
};

struct world {
	const struct cluster_request *request;
	uint32_t size;
	unsigned short seed[3];
	unsigned fault_count;
	struct fault faults[MOST_FAULTS];
	uint32_t (*links_at)[DIR_COUNT];
	json_int_t turns, retests, readings;
	double starved_chance, busy_host, flap;
};

static uint32_t draw_below(struct world *w, uint32_t limit)
{
	return (uint32_t)(erand48(w->seed) * limit);
}

static bool touches(const struct fault *fault, uint32_t host)
{
	return host != NO_HOST && (fault->host == host || fault->other == host);
}

/* Whether @a leaves nothing of @b to be seen. A slow host may well be cut off from another. */
static bool hides(const struct fault *a, const struct fault *b)
{
	if (a->other != NO_HOST)
		return touches(b, a->host) && touches(b, a->other);
	return touches(b, a->host) && !(a->share[DIR_SEND] && b->other != NO_HOST && !b->share[DIR_SEND]);
}

static void plant(struct world *w)
{
	struct fault fault = { draw_below(w, w->size), draw_below(w, 2) ? draw_below(w, w->size) : NO_HOST };
	float share = (float)(0.1 + 0.6 * erand48(w->seed));
	unsigned dirs = draw_below(w, 4);

	for (enum link_dir dir = 0; dir < DIR_COUNT && dirs; dir++)
		fault.share[dir] = dirs & 1 << dir ? share : 1;
	for (unsigned i = 0; i < w->fault_count; i++)
		if (hides(&fault, &w->faults[i]) || hides(&w->faults[i], &fault))
			return;
	if (fault.host != fault.other)
		w->faults[w->fault_count++] = fault;
}

static double share_of(const struct world *w, struct hop hop)
{
	double share = 1;

	for (const struct fault *f = w->faults; f < w->faults + w->fault_count; f++) {
		if (hop.from == f->host && (f->other == NO_HOST || f->other == hop.to))
			share = MIN(share, f->share[DIR_SEND]);
		if (hop.to == f->host && (f->other == NO_HOST || f->other == hop.from))
			share = MIN(share, f->share[DIR_RECV]);
	}
	return share;
}

static double noise(struct world *w)
{
	double gaussian = sqrt(-2 * log(1 - erand48(w->seed))) * cos(2 * M_PI * erand48(w->seed));

	return (1 + 0.03 * gaussian) * (draw_below(w, GLITCH_EVERY) ? 1 : 0.5);
}

static struct link_reading read_link(struct world *w, const struct flow *flow, struct hop hop)
{
	double share = share_of(w, hop) * noise(w);
	struct error why = { .step = "connect" };
	bool starved = hop.from + 1 == w->busy_host || hop.to + 1 == w->busy_host ||
		       (w->starved_chance && erand48(w->seed) < w->starved_chance);

	if (starved)
		share *= 0.3;
	if ((double)++w->readings == w->flap)
		share = 0;
	if (share && flow->test == TEST_LAT)
		return (struct link_reading){ (float)(HEALTHY_NS / share), 1, .starved = starved };
	share /= MAX(w->links_at[hop.from][DIR_SEND], w->links_at[hop.to][DIR_RECV]);
	if (share)
		return (struct link_reading){ (float)(HEALTHY_GBPS * share), 1, .starved = starved };
	error_set(&why, "stalled", NULL, "nothing arrived");
	return (struct link_reading){ CELL_FAILED, 0, json_pack("{so}", "error", error_to_json(&why)) };
}

static int measure(void *context, const struct link_turn *turn, struct link_reading *readings,
		   struct error *err)
{
	struct world *w = context;

	(void)err;
	*(turn->count == 1 ? &w->retests : &w->turns) += 1;
	for (const struct turn_link *link = turn->links; link < turn->links + turn->count; link++)
		w->links_at[link->hop.from][DIR_SEND]++, w->links_at[link->hop.to][DIR_RECV]++;
	for (size_t i = 0; i < turn->count; i++)
		readings[i] = read_link(w, &w->request->flows[turn->flow], turn->links[i].hop);
	for (const struct turn_link *link = turn->links; link < turn->links + turn->count; link++)
		w->links_at[link->hop.from][DIR_SEND] = w->links_at[link->hop.to][DIR_RECV] = 0;
	return 0;
}

static void ignore_progress(void *context, const json_t *row, uint32_t turn, uint32_t turns)
{
	(void)context, (void)row, (void)turn, (void)turns;
}

static json_t *make_host_infos(uint32_t size)
{
	json_t *host_infos = json_array();

	for (uint32_t i = 1; i <= size; i++)
		json_array_append_new(host_infos,
				      json_pack("{so so s{sb}}", "host", json_sprintf("node%u", i), "machine",
						json_sprintf("%u", i), "adapters", "simulated:1", true));
	return host_infos;
}

/* In the words of a finding. */
static json_t *fault_to_json(const struct fault *f, const struct cluster_layout *layout)
{
	enum link_dir out = f->other < f->host ? DIR_RECV : DIR_SEND;
	bool pair = f->other != NO_HOST, slow = f->share[out];

	return json_pack("{ss s[ss*] ss*}", "kind",
			 !slow	? "unreachable"
			 : pair ? "slow_pair"
				: "slow",
			 "hosts", layout->hosts[MIN(f->host, f->other)].name,
			 pair ? layout->hosts[MAX(f->host, f->other)].name : NULL, "direction",
			 !slow		       ? NULL
			 : f->share[out] == 1  ? "receiving"
			 : f->share[!out] == 1 ? "sending"
					       : "both");
}

static int simulate(struct world *w, struct cluster_request *request)
{
	json_t *host_infos = make_host_infos(w->size), *planted = json_array(), *summary;
	struct error err = { 0 };
	struct cluster_layout layout;

	if (layout_open(&layout, host_infos, &request->settings, &err) == 0)
		sweep_run(request, &layout, &(struct link_runner){ measure, ignore_progress, .context = w },
			  &err);
	for (unsigned i = 0; i < w->fault_count; i++)
		json_array_append_new(planted, fault_to_json(&w->faults[i], &layout));
	summary = json_pack("{so sO sI sI}", "planted", planted, "found",
			    json_object_get(request->output.result, "findings"), "turns", w->turns, "retests",
			    w->retests);
	int status = output_close(&request->output, &err);

	json_dumpf(summary, stderr, 0);
	json_decref(summary);
	layout_close(&layout);
	json_decref(host_infos);
	return status;
}

static double setting(const char *variable)
{
	return strtod(getenv(variable) ?: "0", NULL);
}

int main(int argc, char **argv)
{
	static struct cluster_request request;
	struct error err = { 0 };

	if (argc < 4)
		return EXIT_USAGE;
	unsigned long seed = strtoul(argv[2], NULL, 10) * 2654435761U, faults = strtoul(argv[3], NULL, 10);
	struct world w = { &request, strtoul(argv[1], NULL, 10), { 1, seed, seed >> 16 } };

	if (w.size < 3 * MAX(faults, 1) || faults > MOST_FAULTS)
		return EXIT_USAGE;
	w.starved_chance = setting("SIMULATED_STARVED");
	w.busy_host = setting("SIMULATED_BUSY");
	w.flap = setting("SIMULATED_FLAP");
	while (w.fault_count < faults)
		plant(&w);
	argv[2] = "rdmameter";
	argv[3] = "cluster";
	if (cluster_parse(&cluster_command, argv + 2, &request, &err) ||
	    output_open(&request.output, &cluster_view, argv + 2, &err))
		return command_finish(&err);
	w.links_at = calloc(w.size, sizeof *w.links_at);
	int status = simulate(&w, &request);

	free(w.links_at);
	return status;
}
