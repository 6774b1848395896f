/* SPDX-License-Identifier: BSD-2-Clause */
/* The test doctor: it checks this host, the far one, and the path between. */
#pragma once

#include "control/session.h"
#include "host/path.h"
#include "measure/trial_results.h"

/* Adds this host's rows to @rows, without a far end. Sets *@must_exit as client_run() does. */
int doctor_alone(const struct settings *settings, json_t *rows, bool *must_exit, struct error *err);

/*
 * Both ends call it between the welcome and the choice of a path; it does nothing unless the plan is
 * a doctor's. Adds both hosts' rows to the client's @rows; the far end passes NULL. Returns 0, -1, or 1 if
 * there is no path to probe, which ends the session in good order.
 */
int doctor_examine(struct session *session, json_t *rows, struct error *err);

/* Fills in the session's pairs, if doctor_examine() has set all_rails. Rails that reach nothing are no
 * failure. */
int doctor_pair_rails(struct session *session, struct error *err);

/* In a doctor's plan, adds a fault for each port of the client that failed its probe, and is not on @path. */
void doctor_add_failures(const struct session *session, const struct path_search *search,
			 const struct path *path, json_t *rows);

/* Probes each rail that was opened, as trial_run() describes. */
int doctor_run(struct session *session, const struct trial *trial, struct trial_results *results,
	       struct error *err);
