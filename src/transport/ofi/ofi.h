/* SPDX-License-Identifier: BSD-2-Clause */
/* The libfabric transport's own types. A queue is a reliable-datagram endpoint with one peer. */
#pragma once

#include "transport/connector.h"
#include "transport/registrar.h"

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#define CLOSE(object) ((object) ? fi_close(&(object)->fid) : 0)

/* A device's own part. */
struct fabric_device {
	struct fi_info *info;
	/* What was agreed with a peer that has another libfabric; "" and NULL leave it to the library. */
	char provider[64];
	const char *fabric;
	char peer_library[32];
	bool mutual; /* the peer makes the same choices */
};

/* The context of one operation in flight. */
struct op_ctx {
	struct fi_context2 scratch; /* the provider's */
	struct fabric_queue *queue;
	struct op_ctx *next_free;
	bool is_sync;
};

/* Registered memory. */
struct area {
	struct fid_mr *mr;
	void *descriptor;
};

struct fabric_queue {
	struct queue base;
	struct fid_ep *endpoint;
	struct fid_av *av;
	fi_addr_t peer;
	uint64_t remote_memory, remote_key;
	uint64_t receives_posted;
	uint32_t receives_owed; /* that the provider had no room for */
	uint32_t index;
	struct area source, target;
	struct area nothing; /* what a message of no bytes names: efa wants a descriptor even for that */
	uint64_t nothing_at;
};

struct fabric_worker {
	struct worker base;
	struct fid_cq *cq;
	struct op_ctx *free_op_ctxs, *op_ctxs;
	bool injects, owes_receives;
	bool takes_receives; /* each message that arrives uses a receive */
	bool emulated;	     /* the provider makes the operation out of sends */
	uint32_t receive_bytes, receives;
	uint32_t short_of_memory; /* sync messages in a row that were turned away for that */
	uint64_t keys;		  /* asked for so far */

	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	int wait_fd;
};

static inline struct fabric_worker *fabric_worker(const struct worker *worker)
{
	return (struct fabric_worker *)worker;
}

static inline struct fabric_queue *fabric_queue(const struct queue *queue)
{
	return (struct fabric_queue *)queue;
}

/* provider.c */
/* Whether @info is of @provider, alone or under a utility provider. */
bool provider_is(const struct fi_info *info, const char *provider);
struct fi_info *provider_find(const struct device *device, const struct test_config *cfg, struct error *err);
/* Whether a sync message cannot overtake the messages of @shape's flow. */
bool provider_keeps_order(const struct fi_info *info, const struct test_config *cfg);
/* With connected endpoints; on a verbs device, libfabric's provider for verbs. Fails as "unsupported". */
struct fi_info *provider_find_connected(const struct device *device, struct error *err);
int fabric_open_device(struct device *device, struct error *err);
int fabric_agree(struct device *device, const struct device_facts *peer, bool mutual, struct error *err);
void fabric_explain(struct device *device, char *text, size_t room);
void fabric_start_for_children(const char *device);
void fabric_describe_device(const struct device *device, struct device_facts *facts);
void fabric_close_device(struct device *device);

/* endpoints.c */
/* Turns a libfabric @status into our error, which says that the provider cannot do @what. */
int fabric_check(const struct fi_info *info, int status, const char *what, struct error *err);
int fabric_open(struct worker *base, struct device *device);
int fabric_describe(struct worker *base, struct address *ours);
int fabric_connect(struct worker *base, const struct address *theirs);
int fabric_arm(struct worker *base, const struct address *theirs);
void fabric_report(const struct worker *base, struct effective_settings *settings);
void fabric_close(struct worker *base);

/* connections.c and regions.c */
extern const struct connector fabric_connector;
extern const struct registrar fabric_registrar;

/* datapath.c */
int fabric_post_receive(struct fabric_worker *worker, struct fabric_queue *queue);
