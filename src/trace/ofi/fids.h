/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Our records of the objects that a program has from libfabric. Its calls are inline, and go through
 * tables that each object points to. So an object gets copies of its tables, with our hooks in them.
 * What libfabric opens for itself, as one provider does on top of another, is left alone.
 */
#pragma once

#include "trace/registry.h"
#include "trace/tracer.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

/* An object's tables in the order of its pointers to them, from fid.ops on. A NULL function is no hook. */
struct hook_table {
	const void *hooks;
	size_t bytes; /* 0 leaves the object with the provider's table */
};

enum { MOST_TABLES = 7, TABLE_WORDS = 32 /* a later libfabric has longer tables */ };

enum direction { TRANSMIT, RECEIVE };

struct traced_endpoint {
	struct fid *named; /* what has its address: itself, or the scalable endpoint that it is part of */
	struct fid_av *av; /* NULL if it is connected */
	struct {
		struct fid *cq;		       /* or NULL */
		struct pending_table *pending; /* of that */
		bool selective;		       /* only a post with FI_COMPLETION completes */
		uint64_t flags;		       /* of a post that takes none */
	} queues[2];
	size_t prefix_bytes; /* the provider's own, in front of each message */
};

struct traced_fid {
	struct registry_entry entry;
	union {
		struct fid fid;
		struct fid_fabric fabric;
		struct fid_domain domain;
		struct fid_ep ep;
		struct fid_pep pep;
		struct fid_av av;
		struct fid_cq cq;
		struct fid_cntr cntr;
		struct fid_eq eq;
	} real; /* only for its pointers to the provider's tables */
	const struct hook_table *tables;
	void *copies[MOST_TABLES][TABLE_WORDS];

	uint64_t number;	   /* which no other object has had */
	char device[64];	   /* of a domain, and of its endpoints and CQs */
	struct traced_peer *peers; /* of an endpoint or a CQ */
	struct traced_endpoint endpoint;
	struct pending_table *pending; /* of a CQ */
	size_t entry_bytes;	       /* of its completions */
};

extern HIDDEN struct object_registry traced_fids;

static inline struct traced_fid *fid_record(const void *object)
{
	return registry_get(&traced_fids, KEY(object));
}

/* Makes the record and hooks the object. @tables ends with an empty one. NULL if there is no memory. */
struct traced_fid *fid_track(struct fid *fid, const struct hook_table *tables);

/* Puts @table's hooks into a provider's own @functions, for all objects, and saves what was there in @real.
 */
void table_hook_in_place(void *functions, void *real[TABLE_WORDS], const struct hook_table *table);

/* A provider may replace, copy or free an object's tables in some calls, so they are put back for those. */
void fid_unhook(struct fid *fid);
void fid_rehook(struct fid *fid);

/* Brackets a control call. What it does through verbs is part of it. */
struct fabric_timer {
	struct call_timer timer;
	bool was_inside;
};

struct fabric_timer fabric_enter(struct timed_call *timed);
void fabric_leave(const struct fabric_timer *timer, ssize_t rc);

/* Brackets a call of the data path. */
struct data_timer {
	struct trace_counts *counts; /* NULL if the call is inside another */
	enum fabric_call call;
	uint64_t began; /* 0 if it is not timed */
};

struct data_timer fabric_data_enter(enum fabric_call call);

/* -FI_EAGAIN makes it an empty call. Returns when it ended, if it was timed. */
uint64_t fabric_data_leave(const struct data_timer *timer, ssize_t rc);
