/* SPDX-License-Identifier: BSD-2-Clause */
/* How the two ends agree on their ports and CPUs, and open them. Both inventories must be known. */
#pragma once

#include "control/hello.h"
#include "control/session.h"

/* The client's side. Adds both ends' facts, and any warning about the choice, to @result. */
int rails_choose(struct session *session, json_t *result, struct error *err);

/*
 * Has both ends open @pairs for the session's plan, and adds their facts to @ends. With settings.all_rails
 * the client may close its node between rows, and call this again.
 */
int rails_open(struct session *session, const struct rail_pair *pairs, unsigned count, json_t *ends,
	       json_t *result, struct error *err);

/* The far end's side. @first is the client's first "try" or "path", if that has been read. */
int rails_accept(struct session *session, json_t *first, const struct limits *limits, struct error *err);
