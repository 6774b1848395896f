/* SPDX-License-Identifier: BSD-2-Clause */
/* The messages between agents: hellos over UDP, and probes over the fabric. */
#pragma once

#include "transport/datagram.h"
#include "util/hostlist.h"

/* A probe is as long as its two answers together, and a hello as long as its reply. */
enum { PROBE_BYTES = 64, ANSWER_BYTES = 32, HELLO_BYTES = 512, DEVICE_LABEL_BYTES = 64 };

enum probe_kind {
	PROBE_REQUEST = 1,
	PROBE_ANSWER,	    /* with the far host's delay */
	PROBE_EARLY_ANSWER, /* without: the adapter has yet to say when this one left */
	PROBE_DELAY,	    /* follows an early answer */
};

struct probe_message {
	enum probe_kind kind;
	uint64_t token; /* the receiver's, which shows that the sender has had a hello from it */
	uint32_t sequence;
	uint32_t delay_ns;  /* from the probe's arrival until the answer left */
	uint32_t unseen_ns; /* how long the probe may have waited before its arrival was noted */
	uint32_t cookie;    /* an answer gives it, and later probes repeat it */
};

enum port_status { PORT_MISSING, PORT_DOWN, PORT_UP };

/* About one rail of its sender. */
struct watch_hello {
	bool is_reply;
	bool only_answers; /* its sender does not probe the receiver */
	uint64_t nonce;	   /* a reply repeats it */
	char host[HOSTLIST_MAX_NAME + 1];
	char device[DEVICE_LABEL_BYTES];
	uint8_t rail, rail_count;
	enum port_status status;
	struct datagram_address address;
	uint64_t token;
	uint64_t answering_ns; /* for so long it has answered the receiver's probes; 0 if it cannot yet */
	uint64_t unchecked_ns; /* since it last saw that the port works */
};

/* Returns the length. */
size_t probe_encode(const struct probe_message *message, uint8_t data[PROBE_BYTES]);
bool probe_decode(struct probe_message *message, const uint8_t *data, size_t bytes);

void watch_hello_encode(const struct watch_hello *hello, uint8_t data[HELLO_BYTES]);
bool watch_hello_decode(struct watch_hello *hello, const uint8_t *data, size_t bytes);
