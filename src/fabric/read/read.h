/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads a fabric's description. A failure has the code "usage", and names the file and the line. */
#pragma once

#include "fabric/topology.h"

#include <stdio.h>

#define TOPOLOGY_MAX_BYTES (256 * MIB)
#define ROUTES_MAX_BYTES (16 * GIB)

/*
 * @path holds the output of ibnetdiscover, Slurm's topology.conf or a CSV list of cables, and @routes_path
 * the output of dump_fts. With no @routes_path there are no routes; with neither, @topology stays empty.
 * Close @topology whether it fails or not.
 */
int topology_read(struct topology *topology, const char *path, const char *routes_path, struct error *err);

/* The two halves of that, from open files. */
int topology_read_stream(struct topology *topology, FILE *in, const char *name, struct error *err);
int routes_read_stream(struct topology *topology, FILE *in, const char *name, struct error *err);
