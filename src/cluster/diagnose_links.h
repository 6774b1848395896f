/* SPDX-License-Identifier: BSD-2-Clause */
/* The last step of a diagnosis: the bad links that no host or group explains. */
#pragma once

#include "cluster/diagnosis.h"

/* A link that works now gets its figure, and so may still be found slow. */
void diagnose_failed_links(struct diagnosis *diagnosis);

void diagnose_slow_links(struct diagnosis *diagnosis);
