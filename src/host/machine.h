/* SPDX-License-Identifier: BSD-2-Clause */
/* Who this machine is, and the limits that it sets. */
#pragma once

#include "host/port.h"

/* Sets the host's name and its boot id. */
void machine_identify(struct inventory *inventory);

/* A new object with the host's name, kernel, architecture and CPU. */
json_t *machine_to_json(void);

/* Fails with the locked-memory limit, its value and @needed_bytes if that can explain errno; else 0. */
int machine_blame_memlock(const char *what, uint64_t needed_bytes, struct error *err);

/* Raises the limit on open files as far as it goes, and returns it. */
uint64_t machine_raise_file_limit(void);
