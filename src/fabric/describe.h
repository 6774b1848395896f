/* SPDX-License-Identifier: BSD-2-Clause */
/* A fabric and its parts, as a result gives them. */
#pragma once

#include "fabric/cover.h"

/* Adds "topology", with the counts, and "fabric", which the page draws. */
void topology_to_result(json_t *result, const struct topology *topology);

/* The same, and gives each end its switch and port. Ends that did not join, or lack routes, are not judged.
 */
void fabric_to_result(json_t *result, const struct fabric *fabric);

/* A cable near the run's hosts is not judged unless both its ports are @used, which is as a cover's. */
void unused_cables_to_result(json_t *result, const struct fabric *fabric, const bool *used,
			     const char *remedy);

/* Adds "cover", and does that for its links. */
void cover_to_result(json_t *result, const struct fabric *fabric, const struct cover *cover);

/* New objects with a finding's "switches" and "ports". */
json_t *cable_to_json(const struct topology *topology, uint32_t cable);
json_t *adapter_cable_to_json(const struct topology *topology, uint32_t adapter);

/* "leaf3 port 21 to spine5 port 4": the lower tier comes first. */
struct cable_name {
	char text[2 * sizeof(struct place_name) + 8];
};

struct cable_name cable_name_of(const struct topology *topology, uint32_t cable);
