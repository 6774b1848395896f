/* SPDX-License-Identifier: BSD-2-Clause */
/* Follows one rail's port, and keeps an endpoint open on it while it is up. For the main thread. */
#pragma once

#include "watch/agent.h"

/*
 * Closes an endpoint that has failed, or whose port has gone down or changed its address. Returns whether one
 * is now to be opened.
 */
bool endpoint_check(struct agent *agent, struct watch_rail *rail);

int endpoint_open(struct agent *agent, struct watch_rail *rail, struct error *err);

/* Safe to repeat. */
void endpoint_close(struct agent *agent, struct watch_rail *rail);

/* Has every peer ask about the rail again, and counts none of its open probes as lost. Under the lock. */
void endpoint_announce(struct agent *agent, const struct watch_rail *rail);

/* Logs why the rail has no endpoint, unless that was the last reason too, and sets when to try again. */
void endpoint_note_failure(struct watch_rail *rail, const struct error *why);
