/* SPDX-License-Identifier: BSD-2-Clause */
/* What a comparison looks at besides the figures of whole rows. */
#pragma once

#include "report/compare/change.h"

/* Adds the changes of each host of a cluster or a folder. Gives @whole the noise of a cluster's links. */
void hosts_compare(struct comparer *c, const json_t *pair, struct change *whole);

void findings_compare(const struct comparer *c);

/* Lists what differs between the ends, and between the settings of each pair of rows. */
void differences_list(const struct comparer *c);
