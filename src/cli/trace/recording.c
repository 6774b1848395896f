/* SPDX-License-Identifier: BSD-2-Clause */
/* The names of what a recording counts. */
#include "cli/trace/recording.h"

const char *const data_call_names[DATA_CALLS] = {
	[DATA_POST_SEND] = "ibv_post_send",
	[DATA_POST_RECV] = "ibv_post_recv",
	[DATA_POST_SRQ_RECV] = "ibv_post_srq_recv",
	[DATA_WR_COMPLETE] = "ibv_wr_complete",
	[DATA_REQ_NOTIFY] = "ibv_req_notify_cq",
	[DATA_END_POLL] = "ibv_end_poll",
	[DATA_POLL_CQ] = "ibv_poll_cq",
	[DATA_START_POLL] = "ibv_start_poll",
	[DATA_NEXT_POLL] = "ibv_next_poll",
};

const char *const completion_names[DONE_KINDS] = { "send",	"write", "read", "cmp-swap",
						   "fetch-add", "recv",	 "other" };
