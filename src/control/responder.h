/* SPDX-License-Identifier: BSD-2-Clause */
#include "measure/responder.h"
