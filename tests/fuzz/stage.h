/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The stage on which a conversation is fuzzed. The linker puts its functions in place of those that
 * touch a device, start a thread or sleep, so that the real drivers run on one thread, and at once.
 */
#pragma once

#include "fuzz.h"
#include "measure/responder.h"

/* The linker sends calls of @name from other files here, if meson.build lists it. */
#define IN_PLACE_OF(name) __wrap_##name
#define REPLACE(name) __typeof__(name) IN_PLACE_OF(name)

/* Small enough that no plan is slow to set up. */
extern const struct limits stage_limits;

/* A socket, for the caller to close, whose peer has said @data and then no more. */
int stage_peer(const uint8_t *data, size_t size);
