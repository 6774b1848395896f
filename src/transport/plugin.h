/* SPDX-License-Identifier: BSD-2-Clause */
/* What libfabric must be told before it is loaded. */
#pragma once

#include "config/plan.h"

/* Sets the providers' variables that @plan needs, unless the user has. Call it before ofi_load(). */
void ofi_prepare(const struct plan *plan);
