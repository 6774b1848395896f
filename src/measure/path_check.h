/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finds out which packets cross the path between two open nodes: a small and a full-size one,
 * each way. Both ends make the same calls, and both learn the whole answer.
 */
#pragma once

#include "control/session.h"

enum leg_state { LEG_UNTRIED, LEG_ARRIVED, LEG_DROPPED };
enum packet { PACKET_SMALL, PACKET_FULL, PACKET_KINDS };

struct leg {
	enum leg_state state;
	uint32_t size_bytes;
};

struct probe_result {
	struct rail *rail;		  /* the one that was probed */
	struct leg legs[PACKET_KINDS][2]; /* by the end that sent: END_NEAR is the client */
	bool reliable;			  /* there were no datagrams, so every leg needed its answer */
	struct error error;		  /* held if an end could not make or use its QP */
};

/* Dropped packets are an answer, not a failure. It fails only if the conversation does. */
int probe_path(struct session *session, struct rail *rail, struct probe_result *result, struct error *err);

/*
 * Opens the node, which has been placed, and closes it again. In between, @with_packets, it sends
 * small ones each way. Unless all that works, it holds the reason in @verdict, whose end is the one
 * that could not open its port, or else -1. It fails only if the conversation does.
 */
int probe_reach(struct session *session, bool with_packets, struct error *verdict, struct error *err);

/* Fails with what @result shows: "packets_dropped", "large_packets_dropped" or "probe_failed". */
int probe_judge(const struct session *session, const struct probe_result *result, struct error *verdict);

/*
 * After a row has failed with @err. If that was on the data path, tells the peer, probes the path
 * with it for a few seconds at most, and adds the cause to @err. May close session->side.
 */
void probe_after_failure(struct session *session, struct error *err);

/* What messages call END_NEAR or END_FAR. */
const char *probe_end_name(const struct session *session, int end);
