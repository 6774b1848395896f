/* SPDX-License-Identifier: BSD-2-Clause */
/* From measured links to the fewest hosts, cables and switches that explain the bad ones. */
#pragma once

#include "fabric/evidence.h"

/* It also works with an empty topology, and then finds only hosts. */
void locate(struct location *location, const struct evidence *evidence);
void location_close(struct location *location);
