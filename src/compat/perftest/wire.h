/* SPDX-License-Identifier: BSD-2-Clause */
/* The bytes of perftest's control messages. Nothing here reads or writes a connection. */
#pragma once

#include "compat/perftest/figures.h"
#include "compat/perftest/params.h"
#include "util/ip.h"

enum {
	VERSION_BYTES = 16,
	BLOCK_BYTES = 320,
	SHORT_BLOCK_BYTES = 312, /* from a build without mlx5's library */
	REPORT_WORDS = 5,
	MULTICAST_QPN = 0xffffff,
};

/* perftest's versions in hundredths, by what came with them. */
enum { OLDEST_VERSION = 570, BLOCK_VERSION = 628, WIDE_RECORD_VERSION = 629, NEWEST_VERSION = 629 };

/* Our version, with a marker in the bytes that perftest neither sets nor reads. */
extern const uint8_t our_version[VERSION_BYTES];

/* In hundredths; 0 if this is no version field. */
unsigned version_decode(const uint8_t bytes[VERSION_BYTES]);

/* Whether the field has that marker. */
bool version_is_extended(const uint8_t bytes[VERSION_BYTES]);

/* The parameter block, which both ends of 6.28 and later compare. */
struct block {
	struct perftest_params params;
	bool gbits, cm_control;
	bool extended; /* it also has the parameters that perftest does not send */
	uint32_t reads;
	bool no_enhanced_reorder;
};

void block_encode(const struct block *block, uint8_t bytes[BLOCK_BYTES]);

/* Overwrites in @block only what the bytes tell. Fails if they ask for something that we lack. */
int block_decode(struct block *block, const uint8_t *bytes, struct error *err);

/* Fails, naming the first field in which the two differ. */
int block_compare(const uint8_t *ours, const uint8_t *theirs, bool extended, struct error *err);

/* What an end says of one queue pair. */
struct record {
	uint32_t lid, reads, qpn, psn, rkey;
	uint64_t vaddr;
	struct in6_addr gid;
	uint32_t srqn; /* XRC's; otherwise, between two ends of ours, the receives that the QP has room for */
	uint64_t marks; /* where they are, with --data_validation */
};

/* A record's forms, each by its length. */
enum record_form {
	RECORD_BINARY = 56,
	RECORD_TEXT = 59,
	RECORD_WIDE_BINARY = 64,
	RECORD_MARKED_TEXT = 76,
	RECORD_TEXT_WITH_GID = 108,
	RECORD_MARKED_TEXT_WITH_GID = 125,
	LONGEST_RECORD = RECORD_MARKED_TEXT_WITH_GID
};

void record_encode(const struct record *record, enum record_form form, uint8_t *bytes);
bool record_decode(struct record *record, enum record_form form, const uint8_t *bytes);

enum record_form record_text_form(bool marked, bool with_gid);

/* Whether a text record has a GID. @bytes are at least as many as one without has. */
bool record_text_has_gid(const uint8_t *bytes, bool marked);

/* A bandwidth result is five big-endian words. The unit in which it was sent need not be known to read it. */
void report_encode(const struct rate *rate, bool gbits, uint64_t words[REPORT_WORDS]);
struct rate report_decode(const uint64_t words[REPORT_WORDS]);
