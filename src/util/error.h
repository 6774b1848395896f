/* SPDX-License-Identifier: BSD-2-Clause */
/* What went wrong, where, and what to try. Warnings have the same form. */
#pragma once

#include "util/base.h"

#include <jansson.h>

enum { END_NEAR, END_FAR };

/* Start one zeroed. The first failure is kept and later ones are dropped. */
struct error {
	char code[32]; /* a stable word; docs/results.md lists them */
	char message[1024];
	char remedy[320];
	char step[32];
	int end;
};

/* Records a failure and returns -1, as every function that takes an error does when it fails. */
#define fail(...) (error_set(__VA_ARGS__), -1)
#define fail_memory(err) fail(err, "memory", NULL, "out of memory")

/* @format may use %m for errno. */
COLD PRINTF(4, 5) void error_set(struct error *err, const char *code, const char *remedy, const char *format,
				 ...);

/* Takes over @from, unless @err already holds a failure. Returns -1. */
int error_adopt(struct error *err, const struct error *from);

/* Gives the failure in @err its step, unless it has one. Returns -1. */
int error_in_step(struct error *err, const char *step);

bool error_is(const struct error *err, const char *code);

static inline bool error_held(const struct error *err)
{
	return err->code[0];
}

json_t *error_to_json(const struct error *err);
void error_from_json(struct error *err, const json_t *json);
