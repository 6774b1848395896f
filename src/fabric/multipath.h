/* SPDX-License-Identifier: BSD-2-Clause */
/* What can still be said of bad links whose paths are not known. */
#pragma once

#include "fabric/evidence.h"

/* Adds faults for links that are not yet explained, and marks those. */
void multipath_faults_find(struct location *location, const struct evidence *evidence, bool by_routes);
