/* SPDX-License-Identifier: BSD-2-Clause */
/* Who takes part, and over which adapters. */
#pragma once

#include "config/settings.h"
#include "host/port.h"

enum { MAX_FOUND_RAILS = 64 }; /* a host can have 32 EFAs */

struct member {
	int rank;
	char host[72];
	char name[88];		 /* the host's, with the rank if there is only one host */
	const json_t *host_info; /* borrowed */
};

/* Either may be empty, which leaves the choice to the two ends. */
struct roster_rail {
	char device[112], interface[16];
};

/* Ports that make one fabric. */
struct port_kind {
	const char *link; /* InfiniBand, Ethernet, or for libfabric fi:PROVIDER; borrowed */
	double gbps;
};

struct roster {
	uint32_t size;
	struct member *members;
	unsigned rail_count;
	struct roster_rail rails[MAX_FOUND_RAILS];
	struct port_kind kind; /* the fastest that most hosts have; no link if there is none */
	bool found_rails;      /* they were not named by the user */
	bool one_host;	       /* so all share its adapters, and links must take turns */
	bool shares_machine;   /* some hosts are guests or containers on the same CPUs */
	uint32_t idle_ranks;
};

/* What a rank tells rank 0 about its host. */
json_t *host_info_from_inventory(const struct inventory *inventory);

/* @host_infos is an array with one for each rank, and must outlive @roster. */
int roster_open(struct roster *roster, const json_t *host_infos, const struct settings *settings,
		struct error *err);
void roster_close(struct roster *roster);

/* Names, in @result's warnings, the ports that are on no rail although none was named. */
void roster_warn(const struct roster *roster, json_t *result);

/* The device that @member uses on @rail; "" if that is left open. */
const char *roster_device(const struct roster *roster, uint32_t member, unsigned rail);
