/* SPDX-License-Identifier: BSD-2-Clause */
/* What an end keeps for a whole plan: its device, its processors and its clock. */
#pragma once

#include "engine/supervisor.h"
#include "host/cpus.h"
#include "transport/transport.h"

struct station {
	union {
		struct device device;		  /* the first */
		struct device devices[MAX_RAILS]; /* dealt to the threads in turn */
	};
	unsigned device_count;
	int nodes[MAX_RAILS];
	struct list cpus;
	struct list peer_cpus; /* set by the driver: those of the other end, if it is on this machine */
	bool crowded; /* set by the driver if two spinning threads have one processor, so that they yield */
	struct rdmm_clock clock;
	uint64_t clock_cost_ticks;
};

/* Fills in what this host offers. Looking at verbs devices takes time, so it can be left out. */
void inventory_take(struct inventory *inventory, const struct settings *settings, bool with_verbs);

/* Chooses the processors. It is quick and cannot fail, so the two ends can tell each other first. */
void station_place(struct station *station, const struct settings *settings, const struct port *port,
		   const struct port *peer, const struct neighbour *neighbour);

/* Adds another adapter to a station that has been placed, and chooses the processors again. */
void station_add_rail(struct station *station, const struct port *port, const struct port *peer,
		      const struct neighbour *neighbour);

/* Whether an earlier rail has the same port as rail @index, so that what is said of it must count once. */
bool station_repeats_port(const struct station *station, unsigned index);

struct task station_open_task(struct station *station);
struct task station_close_task(struct station *station);

/* Has each open device agree with the @peer's facts; see struct transport. */
int station_agree(struct station *station, const json_t *peer, bool mutual, struct error *err);

/* Adds what the adapters say of themselves now; rdma_cm can change some of it as it connects. */
void station_describe_devices(const struct station *station, json_t *end);

/* Adds the station's facts to an entry of a result's ends. */
void station_describe(const struct station *station, json_t *end);
