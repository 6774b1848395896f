/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Writes a struct as a JSON object and reads it back, by a table that names each key once:
 *
 *   const struct field fields[] = { FIELD(struct port, mtu), FIELD_AS("rate", struct port, gbps), { 0 } };
 */
#pragma once

#include "util/ip.h"

#include <jansson.h>

/* These are left out until they are set. A negative count is written as null. */
struct opt_count {
	bool set;
	int64_t value;
};

struct opt_flag {
	bool set, value;
};

#define OPT_COUNT(count) ((struct opt_count){ true, (int64_t)(count) })
#define OPT_FLAG(flag) ((struct opt_flag){ true, (flag) })

enum field_type {
	FIELD_BOOL,
	FIELD_INT,
	FIELD_U32,
	FIELD_U64,
	FIELD_DOUBLE,
	FIELD_TEXT,
	FIELD_IP,
	FIELD_OPT_COUNT,
	FIELD_OPT_FLAG
};

/* What is written for a number that is 0, or an empty text or address. */
enum field_empty { EMPTY_KEPT, EMPTY_NULL, EMPTY_OMITTED };

struct field {
	const char *key;
	enum field_type type;
	size_t offset, size;
	enum field_empty empty;
	bool rounded; /* a double is written as figure() does */
};

/* clang-format off */
#define FIELD_TYPE(value) _Generic((value), bool: FIELD_BOOL, int: FIELD_INT, uint32_t: FIELD_U32, \
	uint64_t: FIELD_U64, double: FIELD_DOUBLE, char *: FIELD_TEXT, struct in6_addr: FIELD_IP, \
	struct opt_count: FIELD_OPT_COUNT, struct opt_flag: FIELD_OPT_FLAG)

/* The type is the member's own; an enum counts as uint32_t. More initialisers may follow, such as .empty. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define FIELD_AS(key, owner, member, ...) \
	{ key, FIELD_TYPE(((owner *)0)->member), offsetof(owner, member), sizeof ((owner *)0)->member, __VA_ARGS__ }
#define FIELD(owner, member, ...) FIELD_AS(#member, owner, member, __VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)
/* clang-format on */

/* Adds the @fields of the struct at @from to @object, and returns @object. */
json_t *fields_to_json(json_t *object, const struct field *fields, const void *from);

/*
 * Reads what a peer sent. A member whose key is missing or has the wrong type becomes zero, as does an
 * unsigned one that is out of range; but a rounded figure for which 0 is a value becomes NAN, and so null.
 * Text is made printable and cut to fit. Returns whether every key could be read.
 */
bool fields_from_json(void *to, const struct field *fields, const json_t *object);

/* Each member of @into that differs from @other's becomes what a null is read as. */
void fields_keep_common(void *into, const struct field *fields, const void *other);

/* A measured number, to nine significant digits; null if it is not finite. */
json_t *figure(double value);
