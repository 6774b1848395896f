/* SPDX-License-Identifier: BSD-2-Clause */
/* What an adapter's vendor asks for first. */
#pragma once

#include "host/port.h"
#include "result/facts.h"

/* What cannot be read stays "". Only root can read a serial number, and that takes some milliseconds. */
struct adapter_identity adapter_identify(const struct port *port);
