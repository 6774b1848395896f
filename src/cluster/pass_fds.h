/* SPDX-License-Identifier: BSD-2-Clause */
/* A message with descriptors, between two processes of one host. */
#pragma once

#include <stddef.h>

enum { MAX_PASSED_FDS = 2 };

int fds_send(int socket_fd, const void *data, size_t bytes, const int *fds, size_t count);

/* Returns how many descriptors came, or -1 once the socket has closed. */
int fds_receive(int socket_fd, void *data, size_t bytes, int fds[MAX_PASSED_FDS]);
