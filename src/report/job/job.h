/* SPDX-License-Identifier: BSD-2-Clause */
/* What the parts of the merging of a job share. */
#pragma once

#include "report/job/sums.h"

struct job_rank {
	const json_t *result, *facts; /* its trace, and that's "trace" object */
	const char *host;
	json_int_t number;
	double began, ended; /* in seconds from the job's start, by its host's clock */
	json_t *row;
};

struct traced_job {
	struct job_rank *ranks; /* in the order of their numbers, as the merged ends are */
	size_t count;
	json_int_t size; /* how many ranks were started, if that is known */
	json_t *owners;	 /* the index of the rank that has each address */
	json_t *merged;
};

enum { NO_RANK = -1 };

/* A connection as one of its ends knows it. */
struct qp_path {
	const char *address, *peer;
	json_int_t qp_num, peer_qp_num;
};

/* The index of the rank at the other end, or NO_RANK. */
json_int_t job_peer(const struct traced_job *job, struct qp_path path);

/* Records that the rank at @index has this end of @path. */
void job_own(struct traced_job *job, struct qp_path path, size_t index);

/* Adds the rows that are timed. */
void job_sum_calls(const struct traced_job *job);

/* "rank 3 on node1" */
struct label rank_name(const struct job_rank *rank);

/* Adds a finding about @rank, which may be NULL, and returns it. Takes over @message. */
json_t *job_finding(const struct traced_job *job, const char *kind, const struct job_rank *rank,
		    const char *remedy, json_t *message);
void job_finding_add_rank(const struct traced_job *job, json_t *finding, const struct job_rank *rank);

/* Adds the findings for QPs that failed or stalled. */
void job_find_links(const struct traced_job *job);

/* Adds all findings, once the ranks and QPs have their rows. */
void job_diagnose(const struct traced_job *job);
