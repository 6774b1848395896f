/* SPDX-License-Identifier: BSD-2-Clause */
/* Files in /dev/shm, named so that those of a killed process can be found and removed. */
#pragma once

struct shm_name {
	char text[48];
};

/* A new name for shm_open(), without its slash. */
struct shm_name shm_name(void);

/* Removes the files with such names whose process has ended. */
void shm_sweep(void);
