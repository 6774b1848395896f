/* SPDX-License-Identifier: BSD-2-Clause */
/* Who this machine is, and the limits that it sets. */
#include "host/machine.h"

#include "host/sysfs.h"
#include "util/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>

void machine_identify(struct inventory *inventory)
{
	struct utsname names;

	uname(&names);
	TEXT_COPY(inventory->host, names.nodename);
	file_line("/proc/sys/kernel/random/boot_id", inventory->machine, sizeof inventory->machine);
}

static json_t *cpu_model(void)
{
	FILE *file = fopen("/proc/cpuinfo", "re");
	char line[256], name[128] = "";

	while (file && fgets(line, sizeof line, file) && *line != '\n')
		if (sscanf(line, "model name : %127[^\n]", name) == 1)
			break;
	if (file)
		fclose(file);
	return text_to_json(name);
}

json_t *machine_to_json(void)
{
	struct utsname names;

	uname(&names);
	return json_pack("{so so so so ss}", "host", text_to_json(names.nodename), "kernel",
			 text_to_json(names.release), "architecture", text_to_json(names.machine),
			 "processor", cpu_model(), "version", RDMAMETER_VERSION);
}

int machine_blame_memlock(const char *what, uint64_t needed_bytes, struct error *err)
{
	struct rlimit limit;

	if ((errno != ENOMEM && errno != EPERM) || getrlimit(RLIMIT_MEMLOCK, &limit) ||
	    limit.rlim_cur == RLIM_INFINITY)
		return 0;
	return fail(err, "memlock", "raise it with 'ulimit -l unlimited', or memlock in limits.conf",
		    "cannot %s: the locked-memory limit (ulimit -l) is %s, and the test needs at least %s",
		    what, show_bytes(limit.rlim_cur).text, show_bytes(needed_bytes).text);
}

uint64_t machine_raise_file_limit(void)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
	return limit.rlim_cur;
}
