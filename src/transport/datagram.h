/* SPDX-License-Identifier: BSD-2-Clause */
/* One endpoint that exchanges small messages with many peers, and lets its thread sleep between them. */
#pragma once

#include "transport/transport.h"

enum { DATAGRAM_BYTES = 64, DATAGRAM_ADDRESS_BYTES = 96 };

/* Only the transport knows its layout, which is the same on every kind of CPU. */
struct datagram_address {
	uint8_t bytes[DATAGRAM_ADDRESS_BYTES];
};

/* The start of each transport's own struct. */
struct datagram_endpoint {
	struct datagram_address address;
	int fd; /* once poll() has returned 0, readable when there is more; -1 if it has to be polled */
	uint64_t clock_khz, clock_mask; /* of the adapter's completion time stamps; 0 if it has none */
};

struct datagram_event {
	bool sent;	/* one of ours has left; reported only where there are time stamps */
	uint64_t tag;	/* what send() was given */
	uint64_t stamp; /* in the adapter's ticks */
	size_t bytes;	/* 0 if there is nothing to read */
	uint8_t data[DATAGRAM_BYTES];
};

/* One thread may call send() and poll() while another adds and removes peers. */
struct datagram_ops {
	/* close() follows if this has set *@endpoint, also when it fails. */
	int (*open)(struct device *device, struct datagram_endpoint **endpoint, struct error *err);
	/* NULL if there is no way there, or no peer could have that address. On RoCE it may wait for ARP. */
	void *(*add_peer)(struct datagram_endpoint *endpoint, const struct datagram_address *address,
			  uint32_t flow_label);
	void (*remove_peer)(struct datagram_endpoint *endpoint, void *peer);
	/* Never waits. A message that cannot be sent is dropped. */
	void (*send)(struct datagram_endpoint *endpoint, void *peer, const void *data, size_t bytes,
		     uint64_t tag);
	/* Returns 1 with an event, 0 if there is none, or -1 if the endpoint is of no more use. */
	int (*poll)(struct datagram_endpoint *endpoint, struct datagram_event *event, struct error *err);
	void (*close)(struct datagram_endpoint *endpoint);
};

extern const struct datagram_ops verbs_datagrams, ofi_datagrams;
