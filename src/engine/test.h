/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Runs one side of a test. It is passive: a driver has the supervisor run its steps in order, and
 * between them carries each thread's address to the other side.
 *
 *   SIDE_OPEN       makes the QPs, and fills in each thread's @ours
 *   SIDE_CONNECT    needs the QPs in each thread's @theirs
 *   SIDE_HANDSHAKE  if cfg.handshakes
 *   SIDE_ARM        needs the memory in @theirs
 *   SIDE_RUN        then side_collect(); ARM and RUN may be repeated
 *   SIDE_CLOSE      at any point
 */
#pragma once

#include "engine/collect.h"

/*
 * Uses the rail @only, or with NULL every rail. Touches no device. Returns NULL on failure, which may have
 * the code "unsupported".
 */
struct test_side *side_new(struct node *node, struct rail *only, const struct flow *flow, struct role role,
			   struct error *err);

struct task side_task(struct test_side *side, enum side_step step);

/*
 * Before SIDE_ARM, for a sweep on the same QPs: any size up to the flow's. The settings are read
 * again for signal_every, which may have been raised since the side was opened, but not lowered.
 */
void side_resize(struct test_side *side, uint32_t size_bytes);

/* During SIDE_RUN: whether every thread has started, so that a leader would find this side awake. */
bool side_is_running(const struct test_side *side);

/* A count that rises with the work; it may be read at any time. */
uint64_t side_progress(struct test_side *side);

/* The rail of the thread whose error was reported, or else the only one that did not finish; or NULL. */
struct rail *side_failed_rail(const struct test_side *side);

/* After SIDE_CLOSE. Takes NULL. */
void side_free(struct test_side *side);
