/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion events. */
#pragma once

#include "util/error.h"

#include <infiniband/verbs.h>

/* One that never blocks; NULL, with errno set, if the device has no events. */
struct ibv_comp_channel *cq_open_channel(struct ibv_context *context);

/* Asks for an event at the next completion. */
int cq_arm(struct ibv_cq *cq, struct error *err);

/* Gets and acknowledges an event. Returns 1, 0 if there is none, or -1. */
int cq_take_event(struct ibv_comp_channel *channel, struct error *err);

/* Either may be NULL. */
void cq_close(struct ibv_cq *cq, struct ibv_comp_channel *channel);
