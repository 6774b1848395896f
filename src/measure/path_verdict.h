/* SPDX-License-Identifier: BSD-2-Clause */
/* The result of a probe, and what it shows. */
#pragma once

#include "control/session.h"

enum { SMALL_BYTES = 8 };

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

/* Fails with what @result shows: "packets_dropped", "large_packets_dropped" or "probe_failed". */
int probe_judge(const struct session *session, const struct probe_result *result, struct error *verdict);

/* Holds the reason in @verdict unless the small packets passed. */
void probe_judge_reach(const struct session *session, const struct probe_result *result,
		       struct error *verdict);

/* Adds to @failure the fault that @result shows. Returns false if it shows none. */
bool probe_explain(const struct session *session, const struct probe_result *result, struct error *failure);

/* What messages call END_NEAR or END_FAR. */
const char *probe_end_name(const struct session *session, int end);
