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

/* The first fills in each port's card and identity, but for the serial number, which is slow to read. */
void rail_list_read_boards(struct inventory *inventory);
void rail_list_read_serials(struct inventory *inventory);

/* Whether @host has a rail with the name of @port, which is another host's. */
bool rail_list_has_counterpart(const struct inventory *host, const struct port *port);

/* What a port of left_out most likely is. */
enum left_out_kind {
	LEFT_OUT_OTHER,	       /* for management or storage, or unused */
	LEFT_OUT_LIKE_RAILS,   /* a broken or slow rail: it has a rail's board ID and form of name */
	LEFT_OUT_WHOLE_FABRIC, /* its whole kind is out of use, so the rails may be management ports */
};

/* It needs the boards. */
enum left_out_kind rail_list_classify(const struct rail_list *list, const struct port *port,
				      const struct inventory *inventory);
