/* SPDX-License-Identifier: BSD-2-Clause */
/* Comes to a verdict on each rail's matrix of one flow, and says what it could not judge. */
#pragma once

#include "cluster/pass.h"

/*
 * Fills in the row of each pass that was started, even if the test must end. A pass in which nothing worked
 * sets @no_link_works.
 */
void verdict_reach(struct sweep *sweep, struct error *no_link_works);
