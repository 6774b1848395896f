/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds out which hosts can take part, and where each is on the management network. */
#include "cluster/reach.h"

#include "host/process.h"
#include "result/result.h"
#include "util/quantity.h"
#include "util/text.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define ANSWER "rdmameter-answers"

enum { LOGINS_AT_ONCE = 128, KEPT_BYTES = 512, NAMED_FAULTS = 20 };

struct login {
	struct reached_host *host; /* NULL while the slot is free */
	pid_t pid;
	uint64_t until_ns;
	char printed[4 * KEPT_BYTES]; /* the end of it, since a login may print any amount */
};

struct reach {
	const char *ssh_command, *program;
	uint64_t timeout_ns;
	struct login logins[LOGINS_AT_ONCE];
	struct pollfd fds[LOGINS_AT_ONCE];
	size_t busy;
};

int reach_answer(const char *name)
{
	struct management_port port = management_of_login(name);

	printf("\n" ANSWER " " RDMAMETER_VERSION " %s %s\n", *port.interface ? port.interface : "-",
	       *port.interface ? ip_show(&port.address).text : "-");
	return EXIT_SUCCESS;
}

static void print_quoted(FILE *out, const char *word)
{
	fputc('\'', out);
	for (; *word; word++)
		if (*word == '\'')
			fputs("'\\''", out);
		else
			fputc(*word, out);
	fputc('\'', out);
}

/* For the host's shell. The program gets the libraries that it will have as a rank. */
static char *remote_command(const char *program, const char *name)
{
	const char *libraries = getenv("LD_LIBRARY_PATH");
	char *command = NULL;
	size_t length;
	FILE *out = memory_or_exit(open_memstream(&command, &length));

	fputs(libraries ? "env LD_LIBRARY_PATH=" : "env", out);
	if (libraries)
		print_quoted(out, libraries);
	fputc(' ', out);
	print_quoted(out, program);
	fprintf(out, " " REACH_OPTION " %s", name);
	fclose(out);
	return memory_or_exit(command);
}

/* Runs in the child. With no terminal, no login waits for a password. */
static _Noreturn void exec_login(const struct reach *reach, const struct reached_host *host, int out_fd)
{
	char *remote = remote_command(reach->program, host->name), *script;

	setsid();
	dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
	dup2(out_fd, STDOUT_FILENO);
	dup2(out_fd, STDERR_FILENO);
	if (host->is_here) {
		unsetenv("SSH_CONNECTION");
		execl("/bin/sh", "sh", "-c", remote, (char *)NULL);
	} else if (asprintf(&script, "exec %s \"$@\"", reach->ssh_command) > 0) {
		execl("/bin/sh", "sh", "-c", script, "sh", host->name, remote, (char *)NULL);
	}
	perror("cannot start a shell");
	_exit(EXIT_FAILURE);
}

static void start_login(struct reach *reach, size_t slot, struct reached_host *host)
{
	int fds[2];

	if (pipe2(fds, O_CLOEXEC)) {
		snprintf(host->fault, sizeof host->fault, "no pipe could be made for it: %m");
		return;
	}
	pid_t child = child_fork();

	if (child == 0)
		exec_login(reach, host, fds[1]);
	if (child < 0) {
		snprintf(host->fault, sizeof host->fault, "no process could be started for it: %m");
		close(fds[0]);
	} else {
		reach->logins[slot] = (struct login){ host, child, rdmm_monotonic_ns() + reach->timeout_ns };
		reach->fds[slot].fd = fds[0];
		reach->busy++;
	}
	close(fds[1]);
}

/* Returns false once there is no more. */
static bool read_more(struct login *login, int fd)
{
	size_t used = strlen(login->printed);

	if (used > sizeof login->printed / 2) {
		memmove(login->printed, login->printed + used - KEPT_BYTES, KEPT_BYTES + 1);
		used = KEPT_BYTES;
	}
	ssize_t count = read(fd, login->printed + used, sizeof login->printed - used - 1);

	login->printed[used + MAX(count, 0)] = '\0';
	return count > 0;
}

/* Returns whether it has come. */
static bool take_answer(const struct login *login)
{
	const char *answer = strstr(login->printed, "\n" ANSWER " ");
	struct reached_host *host = login->host;
	char version[32], address[INET6_ADDRSTRLEN];

	if (!answer || !strchr(answer + 1, '\n') ||
	    sscanf(answer, " %*s %31s %15s %45s", version, host->port.interface, address) != 3)
		return false;
	if (strcmp(version, RDMAMETER_VERSION) != 0)
		TEXT_COPY(host->fault, FORMAT("it has rdmameter %s, not " RDMAMETER_VERSION, version));
	else if (!ip_parse(address, &host->port.address))
		TEXT_COPY(host->fault, "it has no address under that name, and no default route");
	return true;
}

/* The last line says why. The host's name is taken out, so that hosts with one fault are named together. */
static void take_failure(struct login *login)
{
	char *text = text_strip(login->printed, ""), *newline = strrchr(text, '\n');
	char *line = newline ? newline + 1 : text, *name = strstr(line, login->host->name);

	if (name) {
		*name = '\0';
		TEXT_COPY(login->host->fault, FORMAT("%sHOST%s", line, name + strlen(login->host->name)));
	} else {
		TEXT_COPY(login->host->fault, *line ? line : "the remote shell ended without a word");
	}
}

static void poll_login(struct reach *reach, size_t slot)
{
	struct login *login = &reach->logins[slot];
	bool open = !reach->fds[slot].revents || read_more(login, reach->fds[slot].fd);
	bool answered = take_answer(login);

	if (!answered && open && rdmm_monotonic_ns() < login->until_ns)
		return;
	if (!answered && open)
		TEXT_COPY(login->host->fault,
			  FORMAT("no answer in %s", show_typed(reach->timeout_ns, UNIT_NS).text));
	else if (!answered)
		take_failure(login);
	if (!answered)
		kill(-login->pid, SIGKILL);
	child_reap(login->pid, false);
	close(reach->fds[slot].fd);
	reach->fds[slot].fd = -1;
	login->host = NULL;
	reach->busy--;
}

static bool is_this_host(const char *name)
{
	char own[HOST_NAME_MAX + 1] = "";

	gethostname(own, sizeof own - 1);
	if (!strchr(name, '.'))
		own[strcspn(own, ".")] = '\0';
	return strcasecmp(name, own) == 0;
}

struct reached_host *reach_hosts(const struct hostlist *list, const char *ssh_command, const char *program,
				 uint64_t timeout_ns)
{
	struct reached_host *hosts = new_array(list->count, struct reached_host);
	struct reach *reach = memory_or_exit(calloc(1, sizeof *reach));
	size_t next = 0;

	reach->ssh_command = ssh_command;
	reach->program = program;
	reach->timeout_ns = timeout_ns;
	for (size_t i = 0; i < list->count; i++)
		hosts[i] = (struct reached_host){ list->names[i], is_this_host(list->names[i]) };
	for (size_t slot = 0; slot < LOGINS_AT_ONCE; slot++)
		reach->fds[slot] = (struct pollfd){ -1, POLLIN, 0 };
	while (next < list->count || reach->busy) {
		for (size_t slot = 0; slot < LOGINS_AT_ONCE && next < list->count; slot++)
			if (!reach->logins[slot].host)
				start_login(reach, slot, &hosts[next++]);
		poll(reach->fds, LOGINS_AT_ONCE, 100);
		for (size_t slot = 0; slot < LOGINS_AT_ONCE; slot++)
			if (reach->logins[slot].host)
				poll_login(reach, slot);
	}
	free(reach);
	return hosts;
}

json_t *reach_left_out(const struct reached_host *hosts, size_t count)
{
	json_t *faults = json_object();

	for (const struct reached_host *host = hosts; host < hosts + count; host++) {
		const char *fault = host->fault;

		if (!*fault)
			continue;
		if (!json_object_get(faults, fault) && json_object_size(faults) >= NAMED_FAULTS)
			fault = "the remote shell failed in other ways";
		if (!json_object_get(faults, fault))
			json_object_set_new(faults, fault, json_array());
		json_array_append_new(json_object_get(faults, fault), json_string(host->name));
	}
	return faults;
}

static void name_fault(json_t *result, const char *fault, const json_t *names)
{
	size_t count = json_array_size(names);
	const char **texts = new_array(count, const char *);
	struct error what = { 0 };

	for (size_t i = 0; i < count; i++)
		texts[i] = json_string_value(json_array_get(names, i));
	char *list = hostlist_compress(texts, count);

	error_set(&what, "unmeasured",
		  "check that ssh logs in there with no password, and that rdmameter has the same path there",
		  "%.700s could not be reached, and %s left out: %s", list, count > 1 ? "are" : "is", fault);
	result_not_judged(result, &what);
	free(list);
	free(texts);
}

void reach_name_left_out(json_t *left_out, json_t *result)
{
	json_auto_t *all = json_array();
	const char *fault;
	json_t *names;

	json_object_foreach(left_out, fault, names) {
		name_fault(result, fault, names);
		json_array_extend(all, names);
	}
	if (json_array_size(all))
		json_object_set(result, "left_out", all);
}
