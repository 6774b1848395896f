/* SPDX-License-Identifier: BSD-2-Clause */
/* Which ports of one end may be chosen. */
#pragma once

#include "config/settings.h"
#include "host/port.h"

#include <string.h>

/* One end, and what the user asked of it. */
struct port_filter {
	int end;
	const struct inventory *inventory;
	const char *device, *interface;
	uint64_t gid;
	bool cm;
	bool over_ip; /* the choice is among network interfaces, for a provider such as tcp */
};

/* The provider, with any "/DOMAIN", if @device is fi:PROVIDER; otherwise NULL. */
const char *device_provider(const char *device);

/* Of fi:PROVIDER/DOMAIN, the length without the domain. */
static inline int provider_length(const char *device)
{
	return (int)strcspn(device, "/");
}

/* As mlx5_0 or mlx5_0:1 in any case, or as its provider without the domain. */
bool port_has_name(const struct port *port, const char *name);

bool filter_passes(const struct port_filter *filter, const struct port *port);

/* The requirements have an order. This is how many @port meets before the first that it does not. */
size_t filter_requirements_met(const struct port_filter *filter, const struct port *port);

/* Two of them. */
bool filter_has_gid(const struct port_filter *filter, const struct port *port);
bool filter_has_address(const struct port_filter *filter, const struct port *port);

/* Fails unless a port passes, with what the nearest one lacks. */
int filter_check(const struct port_filter *filter, struct error *err);

/* Describes the ports that pass. */
void filter_list_passing(const struct port_filter *filter, char *text, size_t room);
