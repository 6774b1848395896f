/* SPDX-License-Identifier: BSD-2-Clause */
/* What one end keeps for a whole plan: its rails, its CPUs and its clock. */
#pragma once

#include "engine/rail.h"
#include "engine/supervisor.h"
#include "host/cpus.h"

/* Start one zeroed. */
struct node {
	const struct settings *settings;
	struct rail rails[MAX_RAILS]; /* the threads take them in turn */
	unsigned rail_count;
	const struct host_map *map; /* with all_rails, once it is open; otherwise NULL */
	struct list cpus;
	struct list peer_cpus; /* those of the other end, if it is on this machine */
	bool crowded;	       /* two spinning threads have one CPU, so they yield */
	bool reads_serials;    /* of the adapters that it opens */
	struct rdmm_clock clock;
	uint64_t clock_cost_ticks;
};

#define for_each_rail(name, owner)                                                                           \
	for (__auto_type(name) = (owner)->rails; (name) < (owner)->rails + (owner)->rail_count; (name)++)

/* Whether each rail has its own entry in the result's ends and rows. */
static inline bool node_lists_rails(const struct node *node)
{
	return node->rail_count > 1 || (node->rail_count && node->settings->all_rails);
}

/* Fills in what this host offers. Looking at verbs devices takes time, so it can be left out. */
void inventory_take(struct inventory *inventory, const struct settings *settings, bool with_verbs);

/* With a @neighbour it also chooses the CPUs. It cannot fail, so the two ends can tell each other first. */
void node_add_rail(struct node *node, const struct settings *settings, const struct port *port,
		   const struct port *peer, const struct neighbour *neighbour);

/* Chooses the CPUs by the rails' NUMA nodes. */
void node_choose_cpus(struct node *node, const struct neighbour *neighbour);

/* Sets peer_cpus and crowded. */
void node_set_peer_cpus(struct node *node, const struct list *cpus);

/* Whether it is crowded with the threads that its settings have now; a sweep changes those. */
bool node_is_crowded(const struct node *node);

/* A node that has been closed has no rails. */
int node_open(struct node *node, struct supervisor *supervisor, struct error *err);
int node_close(struct node *node, struct supervisor *supervisor, struct error *err);

/* Has each rail agree with the peer's entry of a result's ends; see struct transport. */
int node_agree(struct node *node, const json_t *peer, bool mutual, struct error *err);

/* Adds what the adapters say of themselves now to an entry of a result's ends. */
void node_describe_devices(const struct node *node, json_t *end);

/* Adds that and the clock. */
void node_describe(const struct node *node, json_t *end);
