/* SPDX-License-Identifier: BSD-2-Clause */
/* What a device can do. */
#pragma once

#include "config/settings.h"

/* Callers ask about these, never about its name. */
struct dev_caps {
	uint64_t max_message_bytes;
	uint32_t datagram_bytes, reliable_datagram_bytes;
	unsigned missing_types, missing_ops; /* a bit for each enum qp_type, and each enum op */
	uint32_t pkey_count;
	uint32_t max_queues, max_depth, max_completions;
	uint32_t max_reads;			/* outstanding reads and atomics that a QP can serve */
	uint32_t max_shared_receives;		/* 0 without shared receive queues */
	uint32_t max_entries, max_read_entries; /* scatter entries; 0 counts as 1 */
	bool atomics, immediates, unreliable_types;
	bool unsolicited_writes;
	bool acknowledges;    /* a reliable send or write completes only once it has been delivered */
	bool signals_all;     /* it cannot ask for one completion per several requests */
	bool needs_progress;  /* even the target of a one-sided operation must poll */
	bool needs_credits;   /* a message that finds no receive breaks the connection */
	bool needs_handshake; /* a QP is not ready until a first message has crossed it */
};

#define unsupported(err, ...) fail(err, "unsupported", NULL, __VA_ARGS__)

/* The largest message of @op on such a QP. */
uint64_t dev_caps_largest(const struct dev_caps *caps, const struct settings *s, enum op op);

/* Fails with code "unsupported" and the reason if the device cannot do @op with these settings. */
int dev_caps_check(const struct dev_caps *caps, const struct settings *s, enum op op, uint32_t size_bytes,
		   struct error *err);
