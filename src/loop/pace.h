/* SPDX-License-Identifier: BSD-2-Clause */
/* The loops, slowed to a schedule where one was asked for. Each returns what its loop does. */
#pragma once

#include "loop/lane.h"

int pace_stream(struct lane *lane);
int pace_pings(struct lane *lane);
