/* SPDX-License-Identifier: BSD-2-Clause */
/* Lists of hosts as Slurm writes them: node[01-64],gpu7 or rack[1-2]-node[1,3-5]. */
#pragma once

#include "util/error.h"

enum { HOSTLIST_MAX_HOSTS = 131072, HOSTLIST_MAX_NAME = 253 };

/* In the order given, each once. A name has only letters, digits and . - _ : @, and starts with no dash. */
struct hostlist {
	char **names; /* NULL-terminated, unless there are none */
	size_t count;
};

/* Commas or white space part the items of @text. Leaves @list empty if it fails, with the code "usage". */
int hostlist_expand(struct hostlist *list, const char *text, struct error *err);

/*
 * The same for what --hosts takes: such a list, or the path of a file that has one on each line. A file may
 * have # comments, and the "slots=8" or ":8" of MPI's host files. Fails if it names no host.
 */
int hostlist_open(struct hostlist *list, const char *list_or_path, struct error *err);

void hostlist_close(struct hostlist *list);

/* The names as one list, sorted and each once, that `scontrol` takes. The caller frees it. */
char *hostlist_compress(const char *const *names, size_t count);
