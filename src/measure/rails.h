/* SPDX-License-Identifier: BSD-2-Clause */
/* How the two ends agree on their ports and CPUs, and open them. Both inventories must be known. */
#pragma once

#include "control/session.h"

/* The client's side. Adds both ends' facts, and any warning about the choice, to @result. */
int rails_choose(struct session *session, json_t *result, struct error *err);

/* The far end's side. */
int rails_accept(struct session *session, struct error *err);
