/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * softnic is preloaded, and stands for the kernel and the adapter under the real libibverbs and its
 * providers.
 *
 * libibverbs finds its devices in a made-up sysfs tree, and sends its commands to node.c. What they create
 * is kept in one file that all processes map, the fabric. In each process a thread reads the provider's
 * WQEs, checks them, moves the data between processes, and writes the CQEs of both ends.
 *
 * One lock guards the fabric, so a process that is stopped in mid-transfer stops every adapter.
 */
#pragma once

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/param.h>

#define EXPORT __attribute__((visibility("default")))
#define NEXT(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))
#define STAMP_MASK ((1ULL << 41) - 1)
#define POINTER(address) ((void *)(uintptr_t)(address))

enum {
	MAX_PORTS = 4096,
	MAX_MRS = 65536,
	MAX_CQS = 2048,
	MAX_SRQS = 2048,
	MAX_QPS = 8192,
	MAX_GIDS = 16,
	MAX_PKEYS = 16,
	MAX_SGES = 64,
	MAX_WQE_BYTES = 1024,
	MAX_EXACT_CQES = 8192,
	MAX_RD_ATOMIC = 16,
	MAX_SHUFFLED = 16,
	FIRST_QPN = 0x100,
	NULL_LKEY = 0x77, /* reads as zeros, and drops what is written */
	RNR_RETRY_FOREVER = 7,
};

/* A layout may set each of these, by its name. */
struct limits {
	uint32_t max_msg_sz; /* as the port states it; 1 GiB always works */
	uint32_t max_cqe;
	uint32_t active_mtu; /* an enum ibv_mtu */
	uint32_t vendor_id, part_id;
	uint32_t granted_inline;  /* it grants no more inline data, as hns does */
	uint32_t last_byte_first; /* a write's last byte lands this many ms before the rest */
	uint32_t flip_at;	  /* a bit flips in the middle of the request of this number */
	uint32_t fail_at;	  /* the request of this number, from 1 on each QP, completes with... */
	uint32_t fail_status;	  /* ...this enum ibv_wc_status */
	uint32_t clock_khz;	  /* of completion time stamps; 0 for none */
	uint32_t exact;		  /* see exact.c, which alone applies the next two */
	uint32_t max_inline;	  /* it refuses a QP with more inline data */
	uint32_t max_send_wr;	  /* it refuses a longer send queue, whatever max_qp_wr says */
};

/* An adapter and its only port. */
struct port {
	char path[256]; /* in sysfs */
	char subnet[64];
	bool is_efa;
	uint8_t link_layer, state, speed, width;
	uint16_t lid, sm_lid;
	uint64_t state_read_ns;
	uint32_t gid_count, pkey_count;
	struct ibv_gid_entry gids[MAX_GIDS];
	uint16_t pkeys[MAX_PKEYS];
	struct limits limits;
};

/* What MRs, CQs, SRQs and QPs start with. Their addresses are in the owner's address space. */
struct object {
	pid_t pid; /* 0 in a free slot */
	int context_fd;
	uint32_t port;
	uint64_t user_handle;
	void *mapping; /* ours, to be unmapped with the object */
	size_t mapping_bytes;
	enum ibv_event_type event;
	bool event_due;
	uint32_t events_sent;
};

struct mr {
	struct object object;
	uint64_t address, iova, bytes;
	uint32_t pd, access, key;
};

struct cq {
	struct object object;
	uint64_t ring, doorbell;
	uint32_t size, cqe_bytes, produced;
	int channel_fd;
	uint32_t notifications;
	bool overrun;
	uint32_t asked, promised, polled; /* for exact.c */
};

struct srq {
	struct object object;
	uint64_t ring, doorbell;
	uint32_t wqe_bytes;
	uint16_t taken, next;
	uint32_t xrcd, pd, cq,
		user_index; /* of an XRC SRQ, which lends them to the QP that a request comes by */
};

struct work_queue {
	uint64_t ring, doorbell;
	uint32_t size, wqe_bytes, cq;
	uint16_t next;			 /* counts as the doorbell does */
	uint32_t done;			 /* requests */
	uint16_t seen;			 /* for exact.c, as `next` */
	uint32_t asked, posted, retired; /* for exact.c, in requests */
};

struct qp {
	struct object object;
	enum ibv_qp_type type; /* EFA's SRD is IBV_QPT_DRIVER */
	enum ibv_qp_state state;
	uint32_t pd, srq, xrcd, user_index, max_inline;
	bool is_unsolicited;	 /* EFA's: its writes with immediate data take no receive */
	struct backlog *backlog; /* SRD's, in the owner's memory */
	uint32_t scatter_bytes;	 /* a message up to this size is delivered in its CQE */
	struct work_queue sq, rq;
	struct ib_uverbs_modify_qp attr;
	enum ibv_wc_status retrying_for;
	uint64_t retrying_since_ns;
};

struct fabric {
	pthread_mutex_t lock;
	bool ready;
	uint32_t serial, last_mr, last_cq, last_srq, last_qp;
	struct port ports[MAX_PORTS];
	struct mr mrs[MAX_MRS];
	struct cq cqs[MAX_CQS];
	struct srq srqs[MAX_SRQS];
	struct qp qps[MAX_QPS];
	/* For exact.c: how many of a work queue's requests are retired once each CQE has been polled. */
	struct retirement {
		uint16_t qp;
		bool is_receive;
		uint32_t count;
	} retirements[MAX_CQS][MAX_EXACT_CQES];
};

struct sg_list {
	struct ibv_sge sges[MAX_SGES];
	unsigned count;
	uint64_t bytes;
};

/* A send WQE, decoded. */
struct request {
	uint64_t read_ns; /* when it left, for a time stamp */
	enum ibv_wr_opcode opcode;
	bool is_valid, is_signalled, is_inline;
	uint16_t id, wqe_count;
	uint32_t imm, rkey;
	uint64_t remote_address, compare, swap_add;
	struct sg_list local; /* of inline data, only the size */
	uint8_t inline_data[MAX_WQE_BYTES];
	uint32_t dest_qpn, qkey; /* these three only where the QP is not connected */
	struct ib_uverbs_qp_dest dest;
	uint32_t srq; /* XRC's */
};

/* Requests that have left the ring, to be carried out in any order. */
struct backlog {
	struct request requests[MAX_SHUFFLED];
	uint8_t order[MAX_SHUFFLED];
	unsigned count, served;
	unsigned seed, overtaken;
};

struct receive {
	uint16_t id;
	struct sg_list local;
};

struct completion {
	enum ibv_wc_status status;
	bool is_receive, is_unsolicited;
	uint16_t id;
	const struct request *request; /* NULL for a flushed receive */
	const struct qp *sender;
	uint32_t bytes;
	const void *scattered; /* the message, if it goes in the CQE */
};

/* An open device node. */
struct context {
	int fd, async_fd;
	struct port *port;
	uint8_t reported_state;
};

/* What differs between mlx5 and EFA. @in and @out are the driver's own part of a command and its response. */
struct driver {
	void (*get_context)(void *out);
	void (*query_device)(struct ib_uverbs_query_device_resp *device, void *out, size_t out_bytes);
	int (*create_cq)(struct cq *cq, uint32_t cqe, const void *in, void *out);
	int (*create_srq)(struct srq *srq, uint32_t max_sge, const void *in, void *out);
	int (*create_qp)(struct qp *qp, const void *in, void *out);
	int (*create_ah)(const struct ib_uverbs_ah_attr *attr, void *out);
	void *(*map)(size_t bytes, off_t key);

	uint16_t (*read_doorbell)(const struct object *owner, uint64_t doorbell);
	void (*read_request)(const struct qp *qp, uint16_t index, struct request *request);
	bool (*take_receive)(struct qp *qp, struct receive *receive);
	void (*write_cqe)(struct cq *cq, const struct qp *qp, const struct completion *completion);
	uint32_t (*unpolled)(const struct cq *cq); /* NULL if the adapter cannot tell */
	bool (*disarm)(struct cq *cq);		   /* true if it was armed and has a new CQE */
};

extern const struct driver mlx5_driver, efa_driver;

/* fabric.c. Every function in this header but the next two wants the lock held. */
extern struct fabric *fabric;
extern pid_t self;
void fabric_attach(void);
void fabric_lock(void);
void fabric_unlock(void);
struct mr *mr_new(const struct context *context);
struct cq *cq_new(const struct context *context);
struct srq *srq_new(const struct context *context);
struct qp *qp_new(const struct context *context);
void object_free(struct object *object);
void objects_free(const struct context *context);
bool dma_read(const struct object *owner, uint64_t address, void *to, size_t bytes);
bool dma_write(const struct object *owner, uint64_t address, const void *from, size_t bytes);
uint32_t dma_read_word(const struct object *owner, uint64_t address);
void dma_write_cqe(const struct cq *cq, const void *cqe, size_t owner_offset);
uint64_t now_ns(void);
__attribute__((format(printf, 1, 2))) void note(const char *format, ...); /* under SOFTNIC_LOG */
__attribute__((format(printf, 1, 2), noreturn)) void die(const char *format, ...);

/* sysfs.c */
__attribute__((format(printf, 3, 4))) bool sysfs_text(char *text, size_t room, const char *format, ...);
__attribute__((format(printf, 2, 3))) uint32_t sysfs_number(uint32_t otherwise, const char *format, ...);

/* port.c */
bool port_has_node(const char *uverbs);
struct port *port_load(const char *uverbs);
void port_read_state(struct port *port);
bool port_is_active(struct port *port);
bool port_has_gid(const struct port *port, const uint8_t *gid);
bool port_reaches(const struct qp *from, const struct ib_uverbs_qp_dest *dest, const struct qp *to);

/* node.c */
struct context *context_of(int fd);
void contexts_report_ports(void);

/* commands.c and ioctls.c. Like the functions that they call, they return 0 or an errno. */
int command_run(struct context *context, const struct ib_uverbs_cmd_hdr *header);
int ioctl_run(struct context *context, struct ib_uverbs_ioctl_hdr *header);

/* memory.c */
int mr_register(const struct context *context, const struct ib_uverbs_reg_mr *in, const int *dmabuf_fd,
		struct mr **out);
bool mr_allows(const struct qp *qp, const struct sg_list *list, uint32_t access);
bool mr_gather(const struct qp *qp, const struct sg_list *list, uint8_t *to);
bool mr_scatter(const struct qp *qp, const struct sg_list *list, const uint8_t *from, uint64_t begin,
		uint64_t end);

/* qp.c */
int qp_modify(struct qp *qp, const struct ib_uverbs_modify_qp *in);
void qp_query(const struct qp *qp, struct ib_uverbs_query_qp_resp *out);

/* events.c */
int events_open(void);
void events_close(int fd);
void event_raise(struct object *object, enum ibv_event_type event);
void event_send(int fd, uint64_t element, enum ibv_event_type event);
void event_deliver(struct object *object);
void event_notify(struct cq *cq);
uint32_t events_read(const struct object *object);
uint32_t notifications_read(const struct cq *cq);

/* transfer.c. With either status for exceeded retries, nothing has happened yet. */
enum ibv_wc_status transfer(struct qp *qp, const struct request *request);

/* nic.c */
void nic_start(void);
bool nic_serve(struct qp *qp);
void nic_complete(struct qp *qp, const struct completion *completion);

/* exact.c */
extern _Thread_local uint32_t exact_asked_cqe;
void exact_check(struct qp *qp);
void exact_record(struct cq *cq, const struct qp *qp, bool is_receive);

static inline struct port *port_of(const struct object *object)
{
	return &fabric->ports[object->port];
}

static inline const struct driver *port_driver(const struct port *port)
{
	return port->is_efa ? &efa_driver : &mlx5_driver;
}

static inline const struct driver *driver_of(const struct object *object)
{
	return port_driver(port_of(object));
}

static inline uint32_t qp_number(const struct qp *qp)
{
	return FIRST_QPN + (qp - fabric->qps);
}

static inline bool qp_is_xrc(const struct qp *qp)
{
	return qp->type == IBV_QPT_XRC_SEND || qp->type == IBV_QPT_XRC_RECV;
}

/* RC, and XRC, which has the same transport. */
static inline bool qp_is_rc(const struct qp *qp)
{
	return qp->type == IBV_QPT_RC || qp_is_xrc(qp);
}

static inline bool qp_is_connected(const struct qp *qp)
{
	return qp_is_rc(qp) || qp->type == IBV_QPT_UC;
}

static inline bool request_has_imm(const struct request *request)
{
	return request->opcode == IBV_WR_SEND_WITH_IMM || request->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static inline bool request_is_send(const struct request *request)
{
	return request->opcode == IBV_WR_SEND || request->opcode == IBV_WR_SEND_WITH_IMM;
}

static inline bool request_is_atomic(const struct request *request)
{
	return request->opcode == IBV_WR_ATOMIC_CMP_AND_SWP || request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

static inline void sg_list_add(struct sg_list *list, uint64_t address, uint32_t bytes, uint32_t key)
{
	list->sges[list->count++] = (struct ibv_sge){ address, bytes, key };
	list->bytes += bytes;
}
