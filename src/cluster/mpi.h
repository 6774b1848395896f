/* SPDX-License-Identifier: BSD-2-Clause */
/* Messages between ranks. This is all that is asked of MPI, and none of it waits without a bound. */
#pragma once

#include "util/error.h"

enum mpi_family { FAMILY_OPEN_MPI, FAMILY_MPICH, FAMILY_CRAY };

/* That of the library, which says how a job is started. It needs no mpi_open(). */
enum mpi_family mpi_family(void);

/* Before mpi_open(): has MPI use TCP on @interface, and leave the adapters alone. */
void mpi_keep_to(const char *interface);

/* Starts MPI. If one of its calls hangs for far longer than @timeout_ns, the process says so and exits. */
void mpi_open(int *rank, int *ranks, uint64_t timeout_ns);

/* Sends a message of @type with the keys of @body, which it takes over and which may be NULL. Never waits. */
void mpi_send(int rank, const char *type, json_t *body);

/* Moves messages on. Returns the next that has come, or NULL. */
json_t *mpi_receive(int *from);

/* Ends MPI and the process. @abort ends the whole job, for when a rank would never join in. */
_Noreturn void mpi_exit(int status, bool abort);
