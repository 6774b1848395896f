/* SPDX-License-Identifier: BSD-2-Clause */
/* One of the doctor's checks, and what it found. */
#pragma once

#include "host/port.h"
#include "result/facts.h"

struct check {
	char step[32];
	char device[96];      /* or "" */
	int port;	      /* or 0 */
	struct error outcome; /* a check that passed has only a message; a fault's code is its kind */

	struct adapter_identity identity; /* in one check of each port */

	/* Checks of one step that have the same @peers, if that is not "", must have the same @value. */
	char peers[64], value[64];
};

/* A check calls one of these or error_set(), or none where it does not apply. */
#define check_pass(outcome, ...) error_set(outcome, "", NULL, __VA_ARGS__)
#define check_leave_out(outcome, ...) error_set(outcome, "left_out", NULL, __VA_ARGS__)
/* The reason names no device, so that one line can serve for all. */
#define check_cannot(outcome, remedy, reason) error_set(outcome, "not_checked", remedy, "%s", reason)

static inline bool check_has_verdict(const struct check *check)
{
	return !error_is(&check->outcome, "left_out") && !error_is(&check->outcome, "not_checked");
}

static inline bool check_is_fault(const struct check *check)
{
	return error_held(&check->outcome) && check_has_verdict(check);
}
