/* SPDX-License-Identifier: BSD-2-Clause */
/* Checks what lies between an adapter and memory. Each records nothing where it does not apply. */
#pragma once

#include "host/checkup.h"

/* Whether the slowest PCIe link above the active @port can carry its line rate. */
void topology_check_pcie(struct check check, const struct port *port);

/* Whether this process can have a CPU and memory on the NUMA node of @port. */
void topology_check_numa(struct check check, const struct port *port);

/* Whether an adapter can reach the memory of NVIDIA GPUs. */
void topology_check_gpus(struct check check);
