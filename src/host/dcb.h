/* SPDX-License-Identifier: BSD-2-Clause */
/* An Ethernet interface's Data Center Bridging settings, as 'dcb' shows them. */
#pragma once

#include "util/base.h"

struct dcb {
	uint8_t pfc;	  /* a bit for each priority that has it */
	bool trusts_dscp; /* and not the VLAN tag's priority */
};

/* Returns false if the driver does not tell. It needs no privilege. */
bool dcb_read(const char *interface, struct dcb *dcb);
