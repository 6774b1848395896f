/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds a trial's conversation. */
#include "measure/trial.h"

int trial_run(struct session *session, const struct trial *trial, struct harvest *harvest, struct error *err)
{
	static int (*const conversations[])(struct session *, const struct trial *, struct harvest *,
					    struct error *) = {
		[TRIAL_CONNECT] = connect_converse,
		[TRIAL_DOCTOR] = doctor_converse,
	};
	int rc = conversations[trial->kind](session, trial, harvest, err);

	harvest_keep(harvest, rc);
	session->supervisor.lenient = false;
	session->fraction = NULL;
	return rc;
}
