/* SPDX-License-Identifier: BSD-2-Clause */
/* Checks the PCIe side of an adapter: its link, its NUMA node, and its access to GPUs. */
#pragma once

#include "host/check.h"

/* Whether the slowest PCIe link above the active @port can carry its line rate. */
void pcie_check_link(const struct port *port, struct error *outcome);

/* Whether this process can have a CPU and memory on the NUMA node of @port. */
void pcie_check_numa(const struct port *port, struct error *outcome);

/* Whether an adapter can reach the memory of NVIDIA GPUs. */
void pcie_check_gpus(struct error *outcome);
