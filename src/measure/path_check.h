/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finds out which packets cross the path between two open nodes: a small and a full-size one,
 * each way. Both ends make the same calls, and both learn the whole answer.
 */
#pragma once

#include "measure/path_verdict.h"

/* Dropped packets are an answer, not a failure. It fails only if the conversation does. */
int probe_path(struct session *session, struct rail *rail, struct probe_result *result, struct error *err);

/*
 * Opens the node, which has been placed, and closes it again. In between, @with_packets, it sends
 * small ones each way. Unless all that works, it holds the reason in @verdict, whose end is the one
 * that could not open its port, or else -1. It fails only if the conversation does.
 */
int probe_reach(struct session *session, bool with_packets, struct error *verdict, struct error *err);

/*
 * After a row has failed with @err. If that was on the data path, tells the peer, probes the path
 * with it for a few seconds at most, and adds the cause to @err. May close session->side.
 */
void probe_after_failure(struct session *session, struct error *err);
