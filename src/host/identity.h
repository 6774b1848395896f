/* SPDX-License-Identifier: BSD-2-Clause */
/* What an adapter's vendor asks for first. */
#pragma once

#include "host/port.h"
#include "result/facts.h"

/* All but the serial number. What cannot be read stays "". */
struct adapter_identity adapter_identify(const struct port *port);

/*
 * Only root can read it. The firmware is slow to answer, and other readers wait meanwhile, so call it only
 * where the number is wanted. A process asks each adapter once.
 */
void adapter_read_serial(const struct port *port, struct adapter_identity *identity);
