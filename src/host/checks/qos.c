/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Checks a RoCE rail's PFC, ECN and trust mode. Sites choose them differently, so a fault is only what cannot
 * work, or what differs between rails.
 */
#include "host/checks/checks.h"

#include "host/adapters.h"
#include "host/dcb.h"
#include "host/sysfs.h"

#include <string.h>

enum { PRIORITIES = 8 };

static const char no_dcb[] = "the driver does not give its DCB settings, as is usual in a guest";

/* Returns false if the checks do not apply. Otherwise @interface is the adapter's own, or "". */
static bool applies(const struct checked_port *subject, char interface[16])
{
	if (!subject->is_rail || !port_is_roce(subject->port) || !*subject->identity.pci)
		return false;
	if (!adapter_interface(subject->port, interface))
		text_copy(interface, 16, subject->port->interface);
	return true;
}

/* A bit for each priority on which ECN is both answered and obeyed, or -1. Only NVIDIA's own driver tells. */
static int read_ecn(const char *interface)
{
	int priorities = 0;

	for (int i = 0; i < PRIORITIES; i++) {
		long long notifies = sysfs_number(-1, "class/net/%s/ecn/roce_np/enable/%d", interface, i);
		long long reacts = sysfs_number(-1, "class/net/%s/ecn/roce_rp/enable/%d", interface, i);

		if (notifies < 0 || reacts < 0)
			return -1;
		priorities |= (notifies && reacts) << i;
	}
	return priorities;
}

/* Passes, unless it has failed or the rails turn out to differ. */
static void pass_with(const struct checked_port *subject, struct check *check, const char *value)
{
	TEXT_COPY(check->peers, "rails");
	TEXT_COPY(check->value, value);
	check_pass(&check->outcome, "%s has %s", subject->port->device, value);
}

static void pass_with_priorities(const struct checked_port *subject, struct check *check, const char *name,
				 int priorities)
{
	char list[2 * PRIORITIES] = "";

	for (int i = 0; i < PRIORITIES; i++)
		if (priorities & 1 << i)
			text_append(list, sizeof list, "%s%d", *list ? "," : "", i);
	pass_with(subject, check,
		  priorities ? FORMAT("%s on priority %s", name, list) : FORMAT("%s off", name));
}

void check_pfc(const struct checked_port *subject, struct check *check)
{
	char interface[16];
	struct dcb dcb;

	if (!applies(subject, interface))
		return;
	if (!dcb_read(interface, &dcb)) {
		check_cannot(&check->outcome, NULL, no_dcb);
		return;
	}
	if (!dcb.pfc && read_ecn(interface) == 0)
		error_set(&check->outcome, "pfc",
			  "turn on PFC or ECN for RoCE's priority, here and on the switches",
			  "%s has neither PFC nor ECN, so congestion drops its packets",
			  subject->port->device);
	pass_with_priorities(subject, check, "PFC", dcb.pfc);
}

void check_ecn(const struct checked_port *subject, struct check *check)
{
	char interface[16];

	if (!applies(subject, interface))
		return;
	int priorities = read_ecn(interface);

	if (priorities < 0)
		check_cannot(&check->outcome, NULL, "the driver does not show ECN in sysfs");
	else
		pass_with_priorities(subject, check, "ECN", priorities);
}

void check_trust(const struct checked_port *subject, struct check *check)
{
	char interface[16];
	struct dcb dcb;

	if (!applies(subject, interface))
		return;
	if (!dcb_read(interface, &dcb)) {
		check_cannot(&check->outcome, NULL, no_dcb);
		return;
	}
	/* An interface on top of the adapter's own may be a VLAN. */
	bool is_untagged = strcmp(interface, subject->port->interface) == 0;

	if (!dcb.trusts_dscp && is_untagged && dcb.pfc && !(dcb.pfc & 1))
		error_set(&check->outcome, "trust",
			  "set the trust mode to dscp, with mlnx_qos or dcb, or use a VLAN",
			  "%s trusts the VLAN tag's priority and has no VLAN, so its packets get priority 0, "
			  "which has no PFC",
			  subject->port->device);
	pass_with(subject, check, dcb.trusts_dscp ? "trust mode dscp" : "trust mode pcp");
}
