/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs a trial, by its kind. */
#include "measure/trial.h"

int trial_run(struct session *session, const struct trial *trial, struct trial_results *results,
	      struct error *err)
{
	static int (*const conversations[])(struct session *, const struct trial *, struct trial_results *,
					    struct error *) = {
		[TRIAL_CONNECT] = connect_converse,
		[TRIAL_DOCTOR] = doctor_converse,
	};
	int rc = conversations[trial->kind](session, trial, results, err);

	results_keep(results, rc);
	session->supervisor.graceful = false;
	session->fraction = NULL;
	return rc;
}
