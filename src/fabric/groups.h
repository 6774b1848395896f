/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds groups of hosts that are fast within and slow between, from the matrix alone. */
#pragma once

#include "fabric/judgement.h"

/* Fills in the judgement's groups, and each host's. It blames none. Call it once, after hosts are blamed. */
void groups_find(struct judgement *judgement);
