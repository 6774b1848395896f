/* SPDX-License-Identifier: BSD-2-Clause */
/* Which hosts take part, and over which rails. */
#pragma once

#include "cluster/host_info.h"
#include "config/settings.h"

enum { MAX_FOUND_RAILS = 64 }; /* a host can have 32 EFAs */

struct cluster_host {
	int rank;
	char name[88]; /* the host's, with the rank if another has that name too */
	struct host_info info;
};

/* Either may be empty, which leaves the choice to the two ends. */
struct cluster_rail {
	char device[112], interface[16];
	bool has_flow_labels; /* RoCE through verbs, with neither --cm nor --flow-label */
};

struct cluster_layout {
	uint32_t size;
	struct cluster_host *hosts;
	unsigned rail_count;
	unsigned rails_at_once;		/* how many the hosts have the CPUs for; 0 counts as 1 */
	unsigned latency_links_at_once; /* 0 if there is no limit */
	struct cluster_rail rails[MAX_FOUND_RAILS];
	struct port_kind kind; /* the fastest that most hosts have; no link if there is none */
	bool found_rails;      /* they were not named by the user */
	bool one_host;	       /* so all share its adapters, and links must take turns */
	bool shares_machine;   /* some hosts are VMs or containers on the same CPUs */
	uint32_t idle_ranks;
};

/* @host_infos is an array of each rank's message. */
int layout_open(struct cluster_layout *layout, const json_t *host_infos, const struct settings *settings,
		struct error *err);
void layout_close(struct cluster_layout *layout);

/* Warns of the ranks and the ports that are left out. */
void layout_warn(const struct cluster_layout *layout, json_t *result);

/* The device that @host uses on @rail; "" if that is left open. */
const char *layout_device(const struct cluster_layout *layout, uint32_t host, unsigned rail);

/* Adds what places that port in a fabric to its entry of the result's ends, whether or not its links work. */
void layout_describe_end(const struct cluster_layout *layout, uint32_t host, unsigned rail, json_t *end);
