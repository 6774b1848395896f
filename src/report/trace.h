/* SPDX-License-Identifier: BSD-2-Clause */
/* A trace as text. */
#pragma once

#include "report/text.h"

extern const struct view trace_view;
