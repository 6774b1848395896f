/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Times two sites and logs a stall.
 *
 *     cc sites.c $(pkg-config --cflags --libs rdmameter)
 *     RDMAMETER_LOG=all RDMAMETER_STALL=10ms ./a.out
 */
#include <rdmameter.h>
#include <unistd.h>

static int send_message(int number)
{
	return usleep(number == 70 ? 20000 : 100);
}

int main(void)
{
	RDMM_LOG("app", "sending");
	RDMM_BEGIN(all, "all_messages");
	for (int number = 0; number < 100; number++)
		if (RDMM_TIME("send_message", send_message(number)))
			RDMM_LOG("app", "message %d failed: %m", number);
	RDMM_END(all);
	RDMM_LOG("app", "sent");
	return rdmm_stats_print(stdout) != 0;
}
