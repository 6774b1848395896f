/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads a port's counters from sysfs, and its pause frames from ethtool. */
#include "host/counters.h"

#include "host/process.h"
#include "host/sysfs.h"
#include "util/json.h"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

static void read_folder(json_t *counters, const char *folder)
{
	for_each_in_sysfs(file, FORMAT("%s/*", folder)) {
		long long value = sysfs_number(-1, "%s/%s", folder, file.name);

		if (value >= 0 && strcmp(file.name, "lifespan") != 0) /* how long the others are cached */
			counters_add(counters, file.name, value);
	}
}

static bool call_ethtool(int fd, const char *interface, void *request)
{
	struct ifreq which = { .ifr_data = request };

	TEXT_COPY(which.ifr_name, interface);
	return ioctl(fd, SIOCETHTOOL, &which) == 0;
}

static void read_pauses(json_t *counters, const char *interface)
{
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ethtool_drvinfo driver = { .cmd = ETHTOOL_GDRVINFO };
	/* The kernel writes as many as there are by then, whatever room it is told of. */
	size_t room = call_ethtool(fd, interface, &driver) ? 2 * (size_t)driver.n_stats : 0;
	struct ethtool_gstrings *names = memory_or_exit(calloc(1, sizeof *names + room * ETH_GSTRING_LEN));
	struct ethtool_stats *values =
		memory_or_exit(calloc(1, sizeof *values + room * sizeof *values->data));

	if (room) {
		*names = (struct ethtool_gstrings){ ETHTOOL_GSTRINGS, ETH_SS_STATS, driver.n_stats };
		*values = (struct ethtool_stats){ ETHTOOL_GSTATS, driver.n_stats };
		bool read = call_ethtool(fd, interface, names) && call_ethtool(fd, interface, values);

		for (size_t i = 0; read && i < MIN(names->len, values->n_stats); i++) {
			char name[ETH_GSTRING_LEN + 1];

			TEXT_COPY(name, (const char *)names->data + i * ETH_GSTRING_LEN);
			if (strstr(name, "pause") || strstr(name, "xoff") || strstr(name, "pfc"))
				counters_add(counters, name, values->data[i]);
		}
	}
	free(names);
	free(values);
	close(fd);
}

/* A bond, VLAN or macvlan has no pause counters. The ports at the bottom of its stack have them. */
static void read_pauses_below(json_t *counters, const char *interface)
{
	bool is_bottom = true;

	for_each_in_sysfs(link, FORMAT("class/net/%s/lower_*", interface)) {
		is_bottom = false;
		read_pauses_below(counters, link.name + strlen("lower_"));
	}
	if (is_bottom)
		read_pauses(counters, interface);
}

json_t *counters_read(const struct port *port)
{
	const char *name = port->link == LINK_IP ? port->adapter : port->device;
	json_t *counters = json_object();

	if (!*name)
		return counters;
	read_folder(counters, FORMAT("class/infiniband/%s/ports/%d/counters", name, port->number));
	read_folder(counters, FORMAT("class/infiniband/%s/ports/%d/hw_counters", name, port->number));
	if (*port->interface)
		read_pauses_below(counters, port->interface);
	return counters;
}

void counters_add_rises(json_t *rises, const struct port *port, json_t *before)
{
	json_auto_t *after = counters_read(port);
	const char *name;
	json_t *old;

	json_object_foreach(before, name, old)
		if (integer_at(after, name) > json_integer_value(old))
			counters_add(rises, name,
				     (uint64_t)integer_at(after, name) - json_integer_value(old));
}
