/* SPDX-License-Identifier: BSD-2-Clause */
/* The doctor's checks as text. */
#pragma once

#include "report/text.h"

extern const struct view doctor_view;
