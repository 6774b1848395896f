/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds the management network: the one by which hosts are reached, and not the fabric. It sends nothing. */
#pragma once

#include "util/ip.h"

/* The address at which the hosts reach the one that started them. */
#define HEAD_VARIABLE "RDMAMETER_HEAD"

struct management_port {
	struct in6_addr address;
	char interface[16]; /* empty if there is none */
};

/* The port by which this host reaches @address. */
struct management_port management_toward(const struct in6_addr *address);

/* The port at which ssh came in, or that has the address of @name, or else that has the default route. */
struct management_port management_of_login(const char *name);

/* The port by which a rank reaches mpirun or srun. */
struct management_port management_of_rank(void);
