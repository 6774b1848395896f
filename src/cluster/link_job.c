/* SPDX-License-Identifier: BSD-2-Clause */
/* A link's job as a record: its numbers, and then each of its names with no padding. */
#include "cluster/link_job.h"

#include <stddef.h>
#include <string.h>

#define NUMBERS_BYTES offsetof(struct link_job, device)
#define TAKE_NAME(records, name) records_take_text(records, name, sizeof(name))

void link_job_append(const struct link_job *job, struct bytes *records)
{
	const char *names[] = { job->device, job->interface, job->peer_device, job->peer_name,
				job->peer_address };

	bytes_append(records, job, NUMBERS_BYTES);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		bytes_append(records, names[i], strlen(names[i]) + 1);
}

bool link_job_take(struct link_job *job, struct records *records)
{
	*job = (struct link_job){ 0 };
	return records_take(records, job, NUMBERS_BYTES) && TAKE_NAME(records, job->device) &&
	       TAKE_NAME(records, job->interface) && TAKE_NAME(records, job->peer_device) &&
	       TAKE_NAME(records, job->peer_name) && TAKE_NAME(records, job->peer_address);
}
