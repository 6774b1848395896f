/* SPDX-License-Identifier: BSD-2-Clause */
/* How a finding about a job is written. */
#include "report/job/job.h"

struct label rank_name(const struct job_rank *rank)
{
	return label_of("rank %lld on %s", (long long)rank->number, rank->host);
}

void job_finding_add_rank(const struct traced_job *job, json_t *finding, const struct job_rank *rank)
{
	append_at(finding, "ranks", json_integer(rank->number));
	append_at(finding, "ends", json_integer(rank - job->ranks));
	append_at(finding, "hosts", json_string(rank->host));
}

json_t *job_finding(const struct traced_job *job, const char *kind, const struct job_rank *rank,
		    const char *remedy, json_t *message)
{
	json_t *finding = json_pack("{ss so ss?}", "kind", kind, "message", message, "remedy", remedy);

	if (rank)
		job_finding_add_rank(job, finding, rank);
	append_at(job->merged, "findings", finding);
	return finding;
}
