/* SPDX-License-Identifier: BSD-2-Clause */
/* The faults found on one rail. */
#include "cluster/fault_map.h"

#include "util/fatal.h"

void fault_map_open(struct fault_map *faults, uint32_t size)
{
	*faults = (struct fault_map){ new_array((size_t)size * size, uint8_t), size };
}

void fault_map_close(struct fault_map *faults)
{
	free(faults->marks);
}

static uint8_t *marks_at(const struct fault_map *faults, uint32_t a, uint32_t b)
{
	return &faults->marks[(size_t)a * faults->size + b];
}

bool fault_map_add(struct fault_map *faults, struct hop hop, enum fault_mark mark)
{
	bool known = *marks_at(faults, hop.from, hop.to) & mark;

	*marks_at(faults, hop.from, hop.to) |= mark;
	*marks_at(faults, hop.to, hop.from) |= mark;
	faults->any = true;
	return !known;
}

unsigned fault_map_marks(const struct fault_map *faults, struct hop hop)
{
	if (!faults->any)
		return 0;
	return *marks_at(faults, hop.from, hop.to) | *marks_at(faults, hop.from, hop.from) |
	       *marks_at(faults, hop.to, hop.to);
}

void fault_map_add_fault(struct fault_map *faults, const struct link_fault *fault)
{
	enum fault_mark mark = fault->unreachable ? MARK_DEAD : MARK_SLOW;
	const uint32_t *end = fault->hosts + fault->host_count, *next = fault->hosts;

	if (fault->kind == FAULT_HOST) {
		fault_map_add(faults, (struct hop){ *fault->hosts, *fault->hosts }, mark);
		return;
	}
	for (uint32_t other = 0; other < faults->size; other++) {
		if (next < end && *next == other) {
			next++;
			continue;
		}
		for (const uint32_t *host = fault->hosts; host < end; host++)
			fault_map_add(faults, (struct hop){ *host, other }, mark);
	}
}

void fault_map_hide(const struct fault_map *faults, struct matrix *matrix)
{
	for (uint32_t from = 0; from < matrix->size && faults->any; from++) {
		for (uint32_t to = 0; to < matrix->size; to++) {
			unsigned marks = fault_map_marks(faults, (struct hop){ from, to });
			float *cell = matrix_cell(matrix, from, to);

			if (marks & MARK_DEAD || (marks && *cell > 0))
				*cell = CELL_UNTRIED;
		}
	}
}
