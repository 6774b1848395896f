/* SPDX-License-Identifier: BSD-2-Clause */
/* Preloaded so that a test sees no verbs device, whatever the machine has. */
#include <errno.h>
#include <infiniband/verbs.h>

__attribute__((visibility("default"))) struct ibv_device **ibv_get_device_list(int *num_devices)
{
	if (num_devices)
		*num_devices = 0;
	errno = ENOSYS;
	return NULL;
}
