/* SPDX-License-Identifier: BSD-2-Clause */
/* Which rail of the far host each of ours can reach. All of it is the client's side, with the node closed. */
#pragma once

#include "control/session.h"

/* Adds to @message which of its ports the far end is to use, and which of ours faces it. */
json_t *path_for_peer(const struct path *path, json_t *message);

/* Whether both ends of @path are one port. */
bool path_is_looped_back(const struct path *path);

/* Holds the reason in @verdict unless packets cross @path. It fails only if the conversation does. */
int path_try(struct session *session, const struct path *path, struct error *verdict, struct error *err);

/* The path between two ports, with the GIDs that match. */
int path_between(struct path *path, const struct session *session, const struct port *near,
		 const struct port *far, struct error *err);

/* For --device all: fills in the session's pairs and unpaired. It fails if there is no pair. */
int pairing_find(struct session *session, struct error *err);

/* Adds to @result the ports that were left out, and the rails that have no partner. */
void pairing_report(const struct session *session, json_t *result);
