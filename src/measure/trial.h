/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs one trial. Both ends make the same call, and act by their role. */
#pragma once

#include "control/session.h"
#include "measure/trial_results.h"

/* Both nodes are open. Adds the rows that it has, also on failure, and leaves nothing open. */
int trial_run(struct session *session, const struct trial *trial, struct trial_results *results,
	      struct error *err);
