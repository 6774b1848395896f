/* SPDX-License-Identifier: BSD-2-Clause */
/* A link's job as JSON. */
#include "cluster/link_job.h"

#include "util/text.h"

#define JOB_FORMAT "[iiiiiiiii sssss]"

json_t *link_job_to_json(const struct link_job *job)
{
	return json_pack(JOB_FORMAT, job->id, job->peer_rank, job->flow, job->rail, job->flow_label,
			 job->cpu_share, job->cpu_shares, job->flags, job->best_mbps, job->device,
			 job->interface, job->peer_device, job->peer_name, job->peer_address);
}

struct link_job link_job_from_json(json_t *json)
{
	const char *device = "", *interface = "", *peer_device = "", *peer_name = "", *peer_address = "";
	struct link_job job = { 0 };

	json_unpack(json, JOB_FORMAT, &job.id, &job.peer_rank, &job.flow, &job.rail, &job.flow_label,
		    &job.cpu_share, &job.cpu_shares, &job.flags, &job.best_mbps, &device, &interface,
		    &peer_device, &peer_name, &peer_address);
	TEXT_COPY(job.device, device);
	TEXT_COPY(job.interface, interface);
	TEXT_COPY(job.peer_device, peer_device);
	TEXT_COPY(job.peer_name, peer_name);
	TEXT_COPY(job.peer_address, peer_address);
	return job;
}
