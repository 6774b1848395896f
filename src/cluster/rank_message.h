/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A message between ranks is a JSON object, which may be followed by a NUL and by records. Rank 0 has
 * thousands of jobs and readings in each turn, and as JSON they would take it longer than the links take to
 * measure. While the message is a json_t, its "records" are a string of any bytes.
 */
#pragma once

#include "util/bytes.h"

#include <stdbool.h>
#include <stdint.h>

/* Raised with each change to the messages or their records. */
enum { RANK_PROTOCOL = 2 };

/* The record of a "done" message. */
struct reading_record {
	uint32_t id; /* the link's place in its turn */
	float cell;
	float seconds;
	uint32_t starved;
};

/* Takes over @body, which may be NULL. */
struct bytes rank_message_encode(const char *type, json_t *body);

/* NULL if it is no message. */
json_t *rank_message_decode(const char *data, size_t size);

/* Empties @records, and keeps their room. */
json_t *records_to_json(struct bytes *records);

/* The records of a message that are still to be read. */
struct records {
	const char *next, *end;
};

struct records records_of(const json_t *message);

/* Each returns false if no whole one is left. */
bool records_take(struct records *records, void *record, size_t size);
bool records_take_text(struct records *records, char *text, size_t room);
