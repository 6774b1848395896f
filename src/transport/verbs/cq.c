/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion events. */
#include "transport/verbs/cq.h"

#include <errno.h>
#include <fcntl.h>

struct ibv_comp_channel *cq_open_channel(struct ibv_context *context)
{
	struct ibv_comp_channel *channel = ibv_create_comp_channel(context);

	if (channel)
		fcntl(channel->fd, F_SETFL, O_NONBLOCK);
	return channel;
}

int cq_arm(struct ibv_cq *cq, struct error *err)
{
	errno = ibv_req_notify_cq(cq, 0);
	return errno ? fail(err, "device", NULL, "cannot ask for a completion event: %m") : 0;
}

int cq_take_event(struct ibv_comp_channel *channel, struct error *err)
{
	struct ibv_cq *cq;

	if (ibv_get_cq_event(channel, &cq, &(void *){ NULL }))
		return errno == EAGAIN ? 0 : fail(err, "device", NULL, "cannot get an event: %m");
	ibv_ack_cq_events(cq, 1);
	return 1;
}

void cq_close(struct ibv_cq *cq, struct ibv_comp_channel *channel)
{
	if (cq)
		ibv_destroy_cq(cq);
	if (channel)
		ibv_destroy_comp_channel(channel);
}
