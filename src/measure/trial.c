/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs a trial, by its kind. */
#include "measure/trial.h"

#include "measure/connect/run.h"
#include "measure/doctor.h"

int trial_run(struct session *session, const struct trial *trial, struct trial_results *results,
	      struct error *err)
{
	static int (*const runs[])(struct session *, const struct trial *, struct trial_results *,
				   struct error *) = {
		[TRIAL_CONNECT] = connect_run,
		[TRIAL_DOCTOR] = doctor_run,
	};
	int rc = runs[trial->kind](session, trial, results, err);

	results_keep(results, rc);
	session->supervisor.graceful = false;
	session->fraction = NULL;
	return rc;
}
