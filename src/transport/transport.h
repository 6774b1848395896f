/* SPDX-License-Identifier: BSD-2-Clause */
/* What a transport provides. Only it includes its library's headers, and none of this is on a hot path. */
#pragma once

#include "host/port.h"
#include "loop/worker.h"
#include "result/facts.h"
#include "transport/address.h"

/* An open port, and the one that it faces. It lasts for a whole plan. */
struct device {
	const struct transport *transport;
	const struct settings *settings;
	struct port port, peer;
	struct dev_caps caps;
	int event_fd; /* readable when there is an asynchronous event, or -1 */
	void *own;
};

struct transport {
	const char *version; /* a plug-in must match the program */
	size_t worker_bytes, queue_bytes;
	struct loops loops;

	/* Starts the library now, if that is slow and forked children can share it for @device. Optional. */
	void (*start_for_children)(const char *device);

	int (*open_device)(struct device *device, struct error *err);
	/* Completes @facts, which come with the port's name, interface, address and NUMA node. */
	void (*describe_device)(const struct device *device, struct device_facts *facts);
	/*
	 * Settles on what both ends' libraries can speak, given the peer's facts. @mutual if the peer does
	 * the same, which an older one does not. Optional.
	 */
	int (*agree)(struct device *device, const struct device_facts *peer, bool mutual, struct error *err);
	/* Takes the waiting events, and fails if one of them ends the run. Optional. */
	int (*check_device)(struct device *device, struct error *err);
	/* Adds what a person needs to know of both ports when the data path has failed. Optional. */
	void (*explain)(struct device *device, char *text, size_t room);
	void (*close_device)(struct device *device);

	/* A worker's steps, in order. They fail into worker->error; open may fail as "unsupported". */
	int (*open)(struct worker *worker, struct device *device);
	int (*describe)(struct worker *worker, struct address *ours);
	int (*connect)(struct worker *worker, const struct address *theirs);
	/* Builds the requests, once the peer's memory is known. Comes before each run. */
	int (*arm)(struct worker *worker, const struct address *theirs);
	/*
	 * With settings.marks: adds @amount to the peer's word at @address, which comes back to the start of
	 * the QP's source area. It is in flight as a sync message is. Optional.
	 */
	int (*post_fetch_add)(struct worker *worker, struct queue *queue, uint64_t address, uint64_t amount);
	/* Adds the settings that were in effect. */
	void (*report)(const struct worker *worker, struct effective_settings *settings);
	/* Safe on a worker that is half open. */
	void (*close)(struct worker *worker);

	/* How the program finds these in a plug-in; see connector.h, registrar.h and datagram.h. */
	const struct connector *connector;
	const struct registrar *registrar;
	const struct datagram_ops *datagrams;
};

extern const struct transport verbs_transport;

/* Adds the verbs ports, with addresses from the LINK_IP ports already there. */
void verbs_list_ports(struct inventory *inventory, const struct settings *settings);

/* Whether libibverbs lists the device, which takes a provider and a device node. */
bool verbs_offers(const char *name);

/* Loads the libfabric plug-in, which stays loaded. */
const struct transport *ofi_load(struct error *err);
