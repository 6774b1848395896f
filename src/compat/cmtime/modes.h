/* SPDX-License-Identifier: BSD-2-Clause */
/* The two generations of cmtime, which do not talk to each other. */
#pragma once

#include "compat/cmtime/arguments.h"
#include "engine/supervisor.h"

/* As in rdma-core up to version 51: a server, and a client with -s. */
int cmtime_pair(const struct cmtime_args *args, struct supervisor *supervisor, struct error *err);

/* As from version 59: any number of processes, with -C. */
int cmtime_mesh(const struct cmtime_args *args, struct supervisor *supervisor, struct error *err);
