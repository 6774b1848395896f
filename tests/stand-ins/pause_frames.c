/* SPDX-License-Identifier: BSD-2-Clause */
/* Answers ethtool for interfaces named ethN: each has the counter rx_pause, which rises by N at each reading.
 */
#include <dlfcn.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>

#define NEXT(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

static void answer(unsigned number, void *request)
{
	static const char name[ETH_GSTRING_LEN] = "rx_pause";
	static uint64_t pauses[10];
	uint32_t command = *(uint32_t *)request;

	if (command == ETHTOOL_GDRVINFO)
		((struct ethtool_drvinfo *)request)->n_stats = 1;
	else if (command == ETHTOOL_GSTRINGS)
		memcpy(((struct ethtool_gstrings *)request)->data, name, sizeof name);
	else if (command == ETHTOOL_GSTATS)
		((struct ethtool_stats *)request)->data[0] = pauses[number % 10] += number;
}

__attribute__((visibility("default"))) int ioctl(int fd, unsigned long request, ...)
{
	va_list arguments;

	va_start(arguments, request);
	struct ifreq *which = va_arg(arguments, void *);

	va_end(arguments);
	if (request != SIOCETHTOOL || strncmp(which->ifr_name, "eth", 3) != 0)
		return NEXT(ioctl)(fd, request, which);
	answer(which->ifr_name[3] - '0', which->ifr_data);
	return 0;
}
