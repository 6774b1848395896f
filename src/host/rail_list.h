/* SPDX-License-Identifier: BSD-2-Clause */
/* A host's rails, which are what --device all means: each active port of its fastest kind. */
#pragma once

#include "config/settings.h"
#include "host/port.h"

/* It points into an inventory, and has one entry for each port, in the order of their names. */
struct rail_list {
	unsigned count, left_out_count;
	const struct port *rails[MAX_RAILS];
	const struct port *left_out[MAX_PORTS]; /* every other port of an adapter */
};

/* Pure, so it also serves for a peer's inventory. port_name() of a rail is what --device takes. */
void rail_list_find(struct rail_list *list, const struct inventory *inventory);

/* Why a port of left_out is no rail, as in "is down" or "has 100 Gb/s". The answer is in @text. */
const char *rail_list_reason(const struct rail_list *list, const struct port *port, char *text, size_t room);

/* Adds the warning ports_left_out to @result, if there are any. */
void rail_list_warn(const struct rail_list *list, const char *host, int end, json_t *result);

/* Fills in each port's board and card. */
void rail_list_read_boards(struct inventory *inventory);

/*
 * Whether a port of left_out is most likely a rail that is down or slow: it has a rail's board ID and form of
 * name, and is neither the second port of a rail's card nor the one that the control connection uses.
 */
bool rail_list_resembles(const struct rail_list *list, const struct port *port,
			 const struct inventory *inventory);
