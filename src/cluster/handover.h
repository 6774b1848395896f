/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * With --hosts, rank 0 runs where the command was typed, and only leads. The command hands it its own
 * standard output and error, and gets the exit status back, so that mpirun changes neither.
 */
#pragma once

#include "util/error.h"

#include <sys/types.h>

#define HANDOVER_VARIABLE "RDMAMETER_HANDOVER"

struct handover {
	int fd;
	pid_t pid;	  /* of the other side */
	json_t *left_out; /* as from reach_left_out() */
};

/* The command's side. Returns a socket to wait on, whose name it puts in the environment; or -1. */
int handover_offer(struct error *err);

/* Gives handover->left_out and the rest to the rank that has connected. Fails if it is another user's. */
int handover_give(struct handover *handover, int offer_fd);

/* The status that the rank has sent, or -1 if it ended without. */
int handover_status(const struct handover *handover);

/* Rank 0's side. */
bool handover_is_offered(void);
int handover_take(struct handover *handover, struct error *err);
void handover_return(const struct handover *handover, int status);
