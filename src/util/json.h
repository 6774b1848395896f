/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads fields of a JSON object. A field that is missing or of another type is 0 or false. */
#pragma once

#include "util/text.h"

#define integer_at(object, key) json_integer_value(json_object_get(object, key))
#define flag_at(object, key) json_is_true(json_object_get(object, key))
