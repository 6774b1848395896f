/* SPDX-License-Identifier: BSD-2-Clause */
/* The input is all that a client says to a server. */
#include "stage.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int fd = stage_peer(data, size);
	struct error err = { 0 };
	struct channel channel;

	channel_open(&channel, fd, fd, FIRST_MESSAGE_BYTES);
	require_explained(respond(&channel, NULL, "the client", &stage_limits, &err), &err);
	return 0;
}
