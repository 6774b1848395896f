/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Checks a port's error counters. Nearly every port has counted some errors since it was reset, so a fault is
 * one that rises now, or a total that is too large for the port's age or traffic.
 */
#include "host/checks/checks.h"

#include "host/adapters.h"
#include "host/sysfs.h"
#include "util/json.h"

#include <time.h>

enum {
	SYMBOL_ERRORS_PER_HOUR = 120,
	PACKETS_PER_ERROR = 1000000,
	FEW_ERRORS = 100,
	COUNTER_FULL = UINT16_MAX, /* InfiniBand's stop here */
};

static const char remedy[] = "clean or replace the cable and its transceivers, and check the switch's port";

static void read_counter(json_t *counters, const char *folder, const char *name)
{
	long long value = sysfs_number(-1, "%s/%s", folder, name);

	if (value >= 0)
		json_object_set_new(counters, name, json_integer(value));
}

static const char *counters_folder(const struct port *port, char folder[FORMAT_BYTES])
{
	return text_format(folder, FORMAT_BYTES, "class/infiniband/%s/ports/%d/counters", adapter_name(port),
			   port->number);
}

json_t *link_errors_read(const struct port *port)
{
	static const char *const names[] = { "symbol_error",
					     "port_rcv_errors",
					     "link_error_recovery",
					     "link_downed",
					     "local_link_integrity_errors",
					     "excessive_buffer_overrun_errors" };
	json_t *counters = json_object();
	char folder[FORMAT_BYTES], interface[16];

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		read_counter(counters, counters_folder(port, folder), names[i]);
	if (port->link != LINK_IB && adapter_interface(port, interface))
		read_counter(counters, FORMAT("class/net/%s/statistics", interface), "rx_crc_errors");
	return counters;
}

static void judge_rises(const struct checked_port *subject, json_t *now, struct error *outcome)
{
	char rises[FORMAT_BYTES] = "";
	const char *name;
	json_t *value;

	json_object_foreach(now, name, value) {
		long long rise = json_integer_value(value) - integer_at(subject->errors_before, name);

		if (rise > 0 && json_object_get(subject->errors_before, name))
			text_append(rises, sizeof rises, "%s%s by %lld", *rises ? ", " : "", name, rise);
	}
	if (*rises)
		error_set(outcome, "counters", remedy, "the error counters of %s rose during this check: %s",
			  port_name(subject->port).text, rises);
}

/* No counter is older than the boot. Training a link makes some errors, so the first hour counts in full. */
static double hours_since_boot(void)
{
	struct timespec now = { 0 };

	clock_gettime(CLOCK_BOOTTIME, &now);
	return MAX((double)now.tv_sec / 3600, 1);
}

static void judge_totals(const struct port *port, const json_t *now, struct error *outcome)
{
	char folder[FORMAT_BYTES];
	long long symbols = integer_at(now, "symbol_error"), bad = integer_at(now, "port_rcv_errors");
	long long packets = sysfs_number(-1, "%s/port_rcv_packets", counters_folder(port, folder));

	if ((double)symbols > SYMBOL_ERRORS_PER_HOUR * hours_since_boot())
		error_set(outcome, "counters", remedy,
			  "%s has had %lld symbol errors, which is over %d an hour", port_name(port).text,
			  symbols, SYMBOL_ERRORS_PER_HOUR);
	/* A packet counter of 32 bits is soon full. */
	if (bad >= FEW_ERRORS && packets >= 0 && packets != UINT32_MAX && bad > packets / PACKETS_PER_ERROR)
		error_set(outcome, "counters", remedy,
			  "%s has received %lld bad packets in %lld, which is over one in a million",
			  port_name(port).text, bad, packets);
	if (symbols == COUNTER_FULL || bad == COUNTER_FULL)
		check_cannot(outcome, "reset it with 'perfquery -R'",
			     "an error counter is full, and can rise no more");
}

void check_link_errors(const struct checked_port *subject, struct check *check)
{
	const struct port *port = subject->port;
	json_auto_t *now = link_errors_read(port);
	char totals[FORMAT_BYTES] = "";
	const char *name;
	json_t *value;

	if (!json_object_size(now)) {
		/* Software has no link, and neither has EFA one that it tells of. */
		if (*subject->identity.pci && !*port->adapter)
			check_cannot(&check->outcome, NULL,
				     "sysfs has no error counters, as is usual in a guest");
		return;
	}
	judge_rises(subject, now, &check->outcome);
	judge_totals(port, now, &check->outcome);
	json_object_foreach(now, name, value)
		if (json_integer_value(value))
			text_append(totals, sizeof totals, "%s%s %lld", *totals ? ", " : "; it has counted ",
				    name, json_integer_value(value));
	check_pass(&check->outcome, "no error counter of %s is rising%s", port_name(port).text, totals);
}
