/* SPDX-License-Identifier: BSD-2-Clause */
/* The drawing of a fabric, and the order that it gives to a heat map. */
#pragma once

#include "report/page/parts.h"

void page_fabrics(const struct page *page);

/* A new array of the places in @row's matrix, by their switches' names. Those with no switch keep their
 * order. */
size_t *places_by_switch(const json_t *result, const json_t *row);
