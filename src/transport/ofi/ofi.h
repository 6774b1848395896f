/* SPDX-License-Identifier: BSD-2-Clause */
/* The libfabric transport's own types. A queue is a reliable-datagram endpoint with one peer. */
#pragma once

#include "transport/connector.h"
#include "transport/registrar.h"

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#define CLOSE(object) ((object) ? fi_close(&(object)->fid) : 0)

/* What a provider is asked for, beyond sending messages. */
struct ofi_needs {
	const char *provider, *fabric; /* NULL leaves it to the device's name, and to the library */
	bool connected;
	uint64_t caps, mode, order, op_flags;
};

/* What is kept of a device. */
struct ofi_device {
	struct fi_info *info;
	struct ofi_needs agreed; /* with a peer that has another libfabric */
	char provider[64], peer_library[32];
	bool mutual; /* the peer makes the same choices */
};

/* An open provider. All that is made in it fails into @err. */
struct ofi_domain {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *fid;
	uint64_t keys; /* asked for so far */
	struct error *err;
};

/* The context of one operation in flight. */
struct op_ctx {
	struct fi_context2 scratch; /* the provider's */
	struct ofi_queue *queue;
	struct op_ctx *next_free;
	bool is_sync;
};

struct ofi_mr {
	struct fid_mr *fid;
	void *descriptor;
};

struct ofi_queue {
	struct queue base;
	struct fid_ep *endpoint;
	struct fid_av *av;
	fi_addr_t peer;
	uint64_t remote_memory, remote_key;
	uint64_t receives_posted;
	uint32_t receives_owed; /* that the provider had no room for */
	uint32_t index;
	struct ofi_mr source, target;
	struct ofi_mr empty; /* what a message of no bytes names: efa wants a descriptor even for that */
	uint64_t empty_buffer;
};

struct ofi_worker {
	struct worker base;
	struct fid_cq *cq;
	struct op_ctx *free_op_ctxs, *op_ctxs;
	bool injects, owes_receives;
	bool takes_receives; /* each message that arrives uses a receive */
	bool emulated;	     /* the provider makes the operation out of sends */
	uint32_t receive_bytes, receives;
	uint32_t short_of_memory; /* sync messages in a row that were refused for that */
	struct ofi_domain domain;
	int wait_fd;
};

static inline struct ofi_worker *ofi_worker(const struct worker *worker)
{
	return (struct ofi_worker *)worker;
}

static inline struct ofi_queue *ofi_queue(const struct queue *queue)
{
	return (struct ofi_queue *)queue;
}

/* provider.c */
/* Whether two providers are the same, alone or under a utility provider. */
bool ofi_same_core(const char *a, const char *b);
bool ofi_provider_is(const struct fi_info *info, const char *provider);
bool ofi_is_software(const char *provider);
bool ofi_has_ip(const struct fi_info *info);
/* Whether a sync message cannot overtake the messages of @cfg's flow. */
bool ofi_provider_keeps_order(const struct fi_info *info, const struct test_config *cfg);
/* All that the device's provider offers, or NULL. On a verbs device, that is the provider for verbs. */
struct fi_info *ofi_get_info(const struct device *device, const struct ofi_needs *needs);
/* The first variant from @info on that is on @port and takes messages of @bytes. */
const struct fi_info *ofi_first_fit(const struct fi_info *info, const struct port *port, uint64_t bytes);
/* These two fail as "unsupported". */
struct fi_info *ofi_find_rdm(const struct device *device, const struct test_config *cfg, struct error *err);
struct fi_info *ofi_find_connected(const struct device *device, struct error *err);

/* device.c */
int ofi_open_device(struct device *device, struct error *err);
int ofi_agree(struct device *device, const struct device_facts *peer, bool mutual, struct error *err);
void ofi_explain(struct device *device, char *text, size_t room);
void ofi_start_for_children(const char *device);
void ofi_describe_device(const struct device *device, struct device_facts *facts);
void ofi_close_device(struct device *device);

/* domain.c */
/* Turns a libfabric @status into our error, which says that the provider cannot do @what. */
int ofi_check(const struct ofi_domain *domain, int status, const char *what);
/* Takes over @info. NULL is a failure that @err holds already. */
int ofi_domain_open(struct ofi_domain *domain, struct fi_info *info, struct error *err);
void ofi_domain_close(struct ofi_domain *domain);
/* With a @wait_fd, the CQ raises events on it. */
int ofi_cq_open(struct ofi_domain *domain, size_t entries, struct fid_cq **cq, int *wait_fd);
/* These two return libfabric's status. @peers is an address vector, or an event queue for connections. */
int ofi_ep_open(struct ofi_domain *domain, struct fi_info *info, struct fid_ep **endpoint, void *context);
int ofi_ep_enable(struct fid_ep *endpoint, struct fid *peers, struct fid_cq *cq);

/* mr.c */
bool ofi_binds_memory(const struct ofi_domain *domain);
/* Registers memory for use with @endpoint. @base is in @buffer, if in any. Does nothing if it is NULL. */
int ofi_mr_open(struct ofi_domain *domain, struct fid_ep *endpoint, struct ofi_mr *mr,
		const struct buffer *buffer, void *base, size_t bytes, uint64_t access);
extern const struct registrar ofi_registrar;

/* worker.c */
int ofi_worker_open(struct worker *base, struct device *device);
int ofi_worker_describe(struct worker *base, struct address *ours);
int ofi_worker_connect(struct worker *base, const struct address *theirs);
int ofi_worker_arm(struct worker *base, const struct address *theirs);
void ofi_worker_report(const struct worker *base, struct effective_settings *settings);
void ofi_worker_close(struct worker *base);

/* connector.c */
extern const struct connector ofi_connector;
