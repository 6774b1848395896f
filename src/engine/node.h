/* SPDX-License-Identifier: BSD-2-Clause */
/* What an end keeps for a whole plan: its device, its CPUs and its clock. */
#pragma once

#include "engine/supervisor.h"
#include "host/cpus.h"
#include "transport/transport.h"

struct node {
	union {
		struct device device;		  /* the first */
		struct device devices[MAX_RAILS]; /* dealt to the threads in turn */
	};
	unsigned device_count;
	int numa_nodes[MAX_RAILS];
	struct list cpus;
	struct list peer_cpus; /* set by the driver: those of the other end, if it is on this machine */
	bool crowded; /* set by the driver if two spinning threads have one CPU, so that they yield */
	struct rdmm_clock clock;
	uint64_t clock_cost_ticks;
};

/* Fills in what this host offers. Looking at verbs devices takes time, so it can be left out. */
void inventory_take(struct inventory *inventory, const struct settings *settings, bool with_verbs);

/* Chooses the CPUs. It is quick and cannot fail, so the two ends can tell each other first. */
void node_place(struct node *node, const struct settings *settings, const struct port *port,
		const struct port *peer, const struct neighbour *neighbour);

/* Adds another adapter to a node that has been placed, and chooses the CPUs again. */
void node_add_rail(struct node *node, const struct port *port, const struct port *peer,
		   const struct neighbour *neighbour);

/* Whether an earlier rail has the same port as rail @index, so that what is said of it must count once. */
bool node_repeats_port(const struct node *node, unsigned index);

struct task node_open_task(struct node *node);
struct task node_close_task(struct node *node);

/* Has each open device agree with the @peer's facts; see struct transport. */
int node_agree(struct node *node, const json_t *peer, bool mutual, struct error *err);

/* Adds what the adapters say of themselves now; rdma_cm can change some of it as it connects. */
void node_describe_devices(const struct node *node, json_t *end);

/* Adds the node's facts to an entry of a result's ends. */
void node_describe(const struct node *node, json_t *end);
