/* SPDX-License-Identifier: BSD-2-Clause */
/* What got better or worse between two results. The comparison is a document too. */
#pragma once

#include "report/compare/change.h"

/*
 * A new document, in the form that docs/compare.md gives, from the two of @sources. If nothing can be
 * compared it also sets @err, with code "usage".
 */
json_t *compare(const struct sources *sources, const struct criteria *criteria, struct error *err);
