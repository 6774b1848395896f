/* SPDX-License-Identifier: BSD-2-Clause */
/* JSON messages between ranks. This is all that is asked of MPI, and none of it waits without a bound. */
#pragma once

#include "util/error.h"

/* Starts MPI. If one of its calls hangs for far longer than @timeout_ns, the process says so and exits. */
void mpi_open(int *rank, int *ranks, uint64_t timeout_ns);

/* Sends a message of @type with the keys of @body, which it takes over and which may be NULL. Never waits. */
void mpi_send(int rank, const char *type, json_t *body);

/* Moves messages on. Returns the next that has come, or NULL. */
json_t *mpi_receive(int *from);

/* Ends MPI and the process. @abort ends the whole job, for when a rank would never join in. */
_Noreturn void mpi_exit(int status, bool abort);
