/* SPDX-License-Identifier: BSD-2-Clause */
/* A link's job as JSON, and on a local socket. */
#include "cluster/link_job.h"

#include "util/text.h"

#include <string.h>
#include <sys/socket.h>

#define JOB_FORMAT "[iiiiiiii sssss]"

struct rights {
	_Alignas(struct cmsghdr) char bytes[CMSG_SPACE(sizeof(int[LINK_FDS]))];
};

json_t *link_job_to_json(const struct link_job *job)
{
	return json_pack(JOB_FORMAT, job->id, job->peer_rank, job->flow, job->rail, job->flow_label,
			 job->cpu_share, job->cpu_shares, job->flags, job->device, job->interface,
			 job->peer_device, job->peer_name, job->peer_address);
}

struct link_job link_job_from_json(json_t *json)
{
	const char *device = "", *interface = "", *peer_device = "", *peer_name = "", *peer_address = "";
	struct link_job job = { 0 };

	json_unpack(json, JOB_FORMAT, &job.id, &job.peer_rank, &job.flow, &job.rail, &job.flow_label,
		    &job.cpu_share, &job.cpu_shares, &job.flags, &device, &interface, &peer_device,
		    &peer_name, &peer_address);
	TEXT_COPY(job.device, device);
	TEXT_COPY(job.interface, interface);
	TEXT_COPY(job.peer_device, peer_device);
	TEXT_COPY(job.peer_name, peer_name);
	TEXT_COPY(job.peer_address, peer_address);
	return job;
}

int link_job_send(int fd, const struct link_job *job, const int *fds, size_t count)
{
	struct iovec data = { (void *)job, sizeof *job };
	struct msghdr header = { .msg_iov = &data, .msg_iovlen = 1 };
	struct rights rights = { 0 };

	if (count) {
		header.msg_control = rights.bytes;
		header.msg_controllen = CMSG_SPACE(count * sizeof *fds);
		struct cmsghdr *first = CMSG_FIRSTHDR(&header);

		first->cmsg_len = CMSG_LEN(count * sizeof *fds);
		first->cmsg_level = SOL_SOCKET;
		first->cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(first), fds, count * sizeof *fds);
	}
	return sendmsg(fd, &header, 0) < 0 ? -1 : 0;
}

int link_job_receive(int fd, struct link_job *job, int fds[LINK_FDS])
{
	struct iovec data = { job, sizeof *job };
	struct rights rights;
	struct msghdr header = { .msg_iov = &data,
				 .msg_iovlen = 1,
				 .msg_control = rights.bytes,
				 .msg_controllen = sizeof rights.bytes };

	if (recvmsg(fd, &header, MSG_CMSG_CLOEXEC) <= 0)
		return -1;
	struct cmsghdr *first = CMSG_FIRSTHDR(&header);

	if (!first)
		return 0;
	size_t bytes = first->cmsg_len - CMSG_LEN(0);

	memcpy(fds, CMSG_DATA(first), bytes);
	return (int)(bytes / sizeof *fds);
}
