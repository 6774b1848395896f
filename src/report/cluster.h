/* SPDX-License-Identifier: BSD-2-Clause */
/* The result of cluster as text: a line for each matrix, heat maps, and the findings. */
#pragma once

#include "report/text.h"

extern const struct view cluster_view;
