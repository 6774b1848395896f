/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads a port's counters from sysfs, pause frames from ethtool, and the process's time. */
#include "host/counters.h"

#include "host/process.h"
#include "host/sysfs.h"
#include "result/result.h"
#include "util/text.h"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

struct reader {
	json_t *counters;
	char folder[192];
};

static void add(json_t *counters, const char *name, json_int_t value)
{
	uint64_t sum = (uint64_t)json_integer_value(json_object_get(counters, name)) + (uint64_t)value;

	json_object_set_new(counters, name, json_integer((json_int_t)sum));
}

static void read_counter(const char *name, void *context)
{
	const struct reader *reader = context;
	long long value = sysfs_number(-1, "%s/%s", reader->folder, name);

	if (value >= 0 && strcmp(name, "lifespan") != 0) /* that one is how long the others are cached */
		add(reader->counters, name, value);
}

static bool ask_ethtool(int fd, const char *interface, void *request)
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
	size_t room = ask_ethtool(fd, interface, &driver) ? 2 * (size_t)driver.n_stats : 0;
	struct ethtool_gstrings *names = memory_or_leave(calloc(1, sizeof *names + room * ETH_GSTRING_LEN));
	struct ethtool_stats *values =
		memory_or_leave(calloc(1, sizeof *values + room * sizeof *values->data));

	if (room) {
		*names = (struct ethtool_gstrings){ ETHTOOL_GSTRINGS, ETH_SS_STATS, driver.n_stats };
		*values = (struct ethtool_stats){ ETHTOOL_GSTATS, driver.n_stats };
		bool read = ask_ethtool(fd, interface, names) && ask_ethtool(fd, interface, values);

		for (size_t i = 0; read && i < MIN(names->len, values->n_stats); i++) {
			char name[ETH_GSTRING_LEN + 1];

			TEXT_COPY(name, (const char *)names->data + i * ETH_GSTRING_LEN);
			if (strstr(name, "pause") || strstr(name, "xoff") || strstr(name, "pfc"))
				add(counters, name, (json_int_t)values->data[i]);
		}
	}
	free(names);
	free(values);
	close(fd);
}

static void read_pauses_below(json_t *counters, const char *interface);

static void visit_lower(const char *link, void *counters)
{
	read_pauses_below(counters, link + strlen("lower_"));
}

/* A bond, VLAN or macvlan has no pause counters. The ports at the bottom of its stack have them. */
static void read_pauses_below(json_t *counters, const char *interface)
{
	char pattern[64], lower[32];

	snprintf(pattern, sizeof pattern, "class/net/%s/lower_*", interface);
	if (sysfs_first(pattern, lower, sizeof lower))
		sysfs_each(pattern, visit_lower, counters);
	else
		read_pauses(counters, interface);
}

static void read_port(json_t *counters, const struct port *port)
{
	static const char *const folders[] = { "counters", "hw_counters" };
	const char *name = port->link == LINK_IP ? port->adapter : port->device;
	struct reader reader = { counters };
	char pattern[sizeof reader.folder + 2];

	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		snprintf(reader.folder, sizeof reader.folder, "class/infiniband/%s/ports/%d/%s", name,
			 port->number, folders[i]);
		snprintf(pattern, sizeof pattern, "%s/*", reader.folder);
		sysfs_each(pattern, read_counter, &reader);
	}
	if (*port->interface)
		read_pauses_below(counters, port->interface);
}

static double seconds(struct timeval time)
{
	return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

json_t *counters_read(const struct port *const *ports, size_t count)
{
	json_t *counters = json_object();
	struct rusage usage = { 0 };

	for (size_t i = 0; i < count; i++)
		if (ports[i]->link != LINK_IP || *ports[i]->adapter)
			read_port(counters, ports[i]);
	getrusage(RUSAGE_SELF, &usage);
	return json_pack("{so sf sf}", "counters", counters, "user_seconds", seconds(usage.ru_utime),
			 "system_seconds", seconds(usage.ru_stime));
}

json_t *counters_change(const json_t *before, const json_t *after)
{
	json_t *now = json_object_get(after, "counters"), *value;
	json_t *changes = json_object_size(now) ? json_object() : json_null();
	const char *name;

	json_object_foreach(now, name, value) {
		const json_t *old = json_object_get(json_object_get(before, "counters"), name);

		if (old && json_integer_value(value) > json_integer_value(old))
			add(changes, name, json_integer_value(value) - json_integer_value(old));
	}
	return json_pack("{so so so}", "counters", changes, "user_seconds",
			 figure(number_at(after, "user_seconds") - number_at(before, "user_seconds")),
			 "system_seconds",
			 figure(number_at(after, "system_seconds") - number_at(before, "system_seconds")));
}
