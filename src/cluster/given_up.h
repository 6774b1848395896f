/* SPDX-License-Identifier: BSD-2-Clause */
/* Gives their whole time-out to the links that a turn did not wait for. */
#pragma once

#include "cluster/pass.h"

/*
 * Each that works gets its figure in the matrix, as do the links that were left out on its account. A host's
 * links are tried only until two have failed, or one if it has never worked.
 */
void given_up_measure_again(struct sweep_pass *pass);
