/* SPDX-License-Identifier: BSD-2-Clause */
/* The checks that checkup.c runs. */
#pragma once

#include "host/check.h"
#include "host/pcie_tree.h"

/* An active port, and what is known of its place in the host. */
struct checked_port {
	const struct port *port;
	bool is_rail;
	struct adapter_identity identity;
	const struct error *no_tree;	    /* held if the PCIe tree could not be read */
	const struct pcie_node *node, *gpu; /* in the kernel's tree, never a file's; or NULL */
	const json_t *errors_before;	    /* link_errors_read() at the start */
};

/* port.c */
void check_state(const struct port *port, struct error *outcome);
void check_rate(const struct checked_port *subject, struct check *check);
void check_gids(const struct checked_port *subject, struct check *check);
void check_mtu(const struct checked_port *subject, struct check *check);
void check_firmware(const struct checked_port *subject, struct check *check);
void check_numa(const struct checked_port *subject, struct check *check);

/* pcie.c */
void check_pcie_links(const struct checked_port *subject, struct check *check);
void check_acs(const struct checked_port *subject, struct check *check);
void check_iommu(const struct checked_port *subject, struct check *check);

/* link_errors.c */
json_t *link_errors_read(const struct port *port);
void check_link_errors(const struct checked_port *subject, struct check *check);

/* qos.c */
void check_pfc(const struct checked_port *subject, struct check *check);
void check_ecn(const struct checked_port *subject, struct check *check);
void check_trust(const struct checked_port *subject, struct check *check);

/* memory.c */
void check_memlock(struct error *outcome);
void check_gpu_memory(unsigned vendor, struct error *outcome);
