/* SPDX-License-Identifier: BSD-2-Clause */
/* Tables of a result's hardware: the adapters as their vendor knows them, and the host's map. */
#pragma once

#include "report/table.h"

/*
 * The PCI address, board ID, serial number and firmware of the adapters that a finding, an error or link
 * errors are about; @with_all, also of the others, unless they are a cluster's. Nothing if none of that is
 * known.
 */
void hardware_print_adapters(FILE *out, const json_t *result, bool with_all, const struct markup *markup);

/* What 'adapters --list' found. Returns false, having printed nothing, for any other result. */
bool hardware_print_map(FILE *out, const json_t *result, const struct markup *markup);
