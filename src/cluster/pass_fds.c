/* SPDX-License-Identifier: BSD-2-Clause */
/* Passes descriptors over a local socket. */
#include "cluster/pass_fds.h"

#include <string.h>
#include <sys/socket.h>

struct rights {
	_Alignas(struct cmsghdr) char bytes[CMSG_SPACE(sizeof(int[MAX_PASSED_FDS]))];
};

int fds_send(int socket_fd, const void *data, size_t bytes, const int *fds, size_t count)
{
	struct iovec piece = { (void *)data, bytes };
	struct msghdr header = { .msg_iov = &piece, .msg_iovlen = 1 };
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
	return sendmsg(socket_fd, &header, 0) < 0 ? -1 : 0;
}

int fds_receive(int socket_fd, void *data, size_t bytes, int fds[MAX_PASSED_FDS])
{
	struct iovec piece = { data, bytes };
	struct rights rights;
	struct msghdr header = { .msg_iov = &piece,
				 .msg_iovlen = 1,
				 .msg_control = rights.bytes,
				 .msg_controllen = sizeof rights.bytes };

	if (recvmsg(socket_fd, &header, MSG_CMSG_CLOEXEC) <= 0)
		return -1;
	struct cmsghdr *first = CMSG_FIRSTHDR(&header);

	if (!first)
		return 0;
	size_t fd_bytes = first->cmsg_len - CMSG_LEN(0);

	memcpy(fds, CMSG_DATA(first), fd_bytes);
	return (int)(fd_bytes / sizeof *fds);
}
