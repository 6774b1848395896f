/* SPDX-License-Identifier: BSD-2-Clause */
/* One of the doctor's checks, and what it found. */
#pragma once

#include "host/port.h"

struct check {
	char step[32];
	char device[96];      /* or "" */
	int port;	      /* or 0 */
	struct error outcome; /* a check that passed has only a message; a fault's code is its kind */
};

/* A check calls this or error_set(), or neither where it does not apply. */
#define check_pass(outcome, ...) error_set(outcome, "", NULL, __VA_ARGS__)
