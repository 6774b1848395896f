/* SPDX-License-Identifier: BSD-2-Clause */
/* The test connect. */
#pragma once

#include "control/session.h"
#include "measure/trial_results.h"

/* Makes one batch of connections, as trial_run() describes. */
int connect_run(struct session *session, const struct trial *trial, struct trial_results *results,
		struct error *err);
