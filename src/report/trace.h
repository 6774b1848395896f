/* SPDX-License-Identifier: BSD-2-Clause */
#include "report/text.h"
