/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns a peer's address into its rank. */
#include "report/job/job.h"

/* Ranks share an adapter's address, and a QP's number may be used again: all four tell more than two. */
#define WHOLE_KEY(address, qp_num, peer, peer_qp_num)                                                        \
	FORMAT("%s %lld %s %lld", address, (long long)(qp_num), peer, (long long)(peer_qp_num))
#define END_KEY(address, qp_num) FORMAT("%s %lld", address, (long long)(qp_num))

static void claim(json_t *owners, const char *key, json_int_t index)
{
	json_t *owner = json_object_get(owners, key);

	if (!owner)
		json_object_set_new_nocheck(owners, key, json_integer(index));
	else if (json_integer_value(owner) != index)
		json_integer_set(owner, NO_RANK);
}

void job_own(struct traced_job *job, struct qp_path path, size_t index)
{
	if (!*path.address)
		return;
	claim(job->owners, END_KEY(path.address, path.qp_num), (json_int_t)index);
	if (path.peer_qp_num)
		claim(job->owners, WHOLE_KEY(path.address, path.qp_num, path.peer, path.peer_qp_num),
		      (json_int_t)index);
}

json_int_t job_peer(const struct traced_job *job, struct qp_path path)
{
	const json_t *owner = json_object_get(
		job->owners, WHOLE_KEY(path.peer, path.peer_qp_num, path.address, path.qp_num));

	if (!owner)
		owner = json_object_get(job->owners, END_KEY(path.peer, path.peer_qp_num));
	return owner ? json_integer_value(owner) : NO_RANK;
}
