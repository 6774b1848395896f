/* SPDX-License-Identifier: BSD-2-Clause */
/* rdmameter-watch, which `rdmameter watch` executes: starts the threads, and then does the slow work. */
#include "host/process.h"
#include "watch/health.h"
#include "watch/hello.h"
#include "watch/http.h"
#include "watch/prober.h"
#include "watch/rails.h"
#include "watch/roster.h"
#include "watch/routes.h"

#include <errno.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

struct watcher {
	struct agent agent;
	struct roster roster;
	struct rail_search search;
	struct http_server server;
	int signal_fd;
};

static int open_descriptors(struct watcher *watcher, struct error *err)
{
	struct agent *agent = &watcher->agent;
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	watcher->signal_fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
	agent->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	agent->wake_prober_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	agent->wake_main_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	if (watcher->signal_fd < 0 || agent->epoll_fd < 0 || agent->wake_prober_fd < 0 ||
	    agent->wake_main_fd < 0)
		return fail(err, "system", NULL, "cannot make an event descriptor: %m");
	return prober_watch_fd(agent, agent->wake_prober_fd, WAKE_FOR_CHANGE, err);
}

static int listen_for_hellos(struct agent *agent, const struct in6_addr *address, struct error *err)
{
	agent_lock(agent);
	close(agent->hello_fd);
	agent->hello_fd = hello_listen(address, agent->request->port, err);
	agent_unlock(agent);
	if (agent->hello_fd < 0)
		return -1;
	return prober_watch_fd(agent, agent->hello_fd, WAKE_FOR_HELLO, err);
}

static int start(struct watcher *watcher, struct error *err)
{
	struct agent *agent = &watcher->agent;

	if (open_descriptors(watcher, err) || roster_read(&watcher->roster, agent, err))
		return -1;
	roster_own_address(&watcher->roster, &watcher->search.own_address);
	if (listen_for_hellos(agent, &watcher->search.own_address, err) ||
	    rails_start(&watcher->search, agent, err) || roster_plan(&watcher->roster, agent, err))
		return -1;
	watcher->search.changed = false;
	agent->seen_ns = agent->awake_ns = rdmm_monotonic_ns();
	return http_start(&watcher->server, agent, err);
}

static void plan_again(struct watcher *watcher)
{
	struct error err = { 0 };

	watcher->search.changed = false;
	if (roster_plan(&watcher->roster, &watcher->agent, &err))
		watch_log("warning: the peers are chosen without --topology: %s", err.message);
}

/* Without a socket every peer falls silent, so a failure is tried again. */
static void follow_own_address(struct watcher *watcher)
{
	struct agent *agent = &watcher->agent;
	struct in6_addr address = watcher->search.own_address;
	struct error err = { 0 };

	roster_own_address(&watcher->roster, &address);
	bool has_moved = !ip_equal(&address, &watcher->search.own_address);

	if (has_moved || agent->hello_fd < 0)
		listen_for_hellos(agent, &address, &err);
	if (!has_moved)
		return;
	if (error_held(&err))
		watch_log("warning: %s", err.message);
	else if (ip_is_set(&address))
		watch_log("this host's listed address is now %s", ip_show(&address).text);
	rails_move(&watcher->search, agent, &address);
}

static void reload(struct watcher *watcher)
{
	struct error err = { 0 };

	if (roster_read(&watcher->roster, &watcher->agent, &err)) {
		watch_log("warning: the old list stays: %s", err.message);
		return;
	}
	follow_own_address(watcher);
	plan_again(watcher);
	watch_log("reread the list: %zu hosts", watcher->agent.host_count);
}

/* Returns the signal that came, or 0. */
static unsigned sleep_until(const struct watcher *watcher, uint64_t due_ns)
{
	struct pollfd fds[] = { { watcher->signal_fd, POLLIN }, { watcher->agent.wake_main_fd, POLLIN } };
	uint64_t now_ns = rdmm_monotonic_ns();
	struct signalfd_siginfo signal;

	poll(fds, ARRAY_SIZE(fds), (int)howmany(due_ns - MIN(now_ns, due_ns), MILLISECOND));
	eventfd_read(watcher->agent.wake_main_fd, &(eventfd_t){ 0 });
	return read(watcher->signal_fd, &signal, sizeof signal) == sizeof signal ? signal.ssi_signo : 0;
}

/* Slow steps stop after a tick's time, so that a port that goes down is still seen soon. */
static void tend_until_stopped(struct watcher *watcher)
{
	struct agent *agent = &watcher->agent;
	uint64_t tick_ns = clamp(agent->request->interval_ns, 100 * MILLISECOND, SECOND), due_ns = 0;

	for (unsigned signal = 0; signal != SIGINT && signal != SIGTERM;
	     signal = sleep_until(watcher, due_ns)) {
		if (signal == SIGHUP)
			reload(watcher);
		if (rdmm_monotonic_ns() >= due_ns) {
			due_ns = rdmm_monotonic_ns() + tick_ns;
			rails_tend(&watcher->search, agent);
			if (watcher->search.changed)
				plan_again(watcher);
			if (roster_tend(&watcher->roster, agent, rdmm_monotonic_ns() + tick_ns))
				follow_own_address(watcher);
			health_log_changes(agent);
		}
		routes_tend(agent, rdmm_monotonic_ns() + tick_ns);
	}
}

static int run(struct watcher *watcher, struct error *err)
{
	struct agent *agent = &watcher->agent;
	pthread_t prober;

	errno = pthread_create(&prober, NULL, prober_run, agent);
	if (errno)
		return fail(err, "system", NULL, "cannot start a thread: %m");
	pthread_setname_np(prober, "prober");
	watch_log("%s probes %u of %zu hosts, and is listening on %s", agent->name, agent->peer_count,
		  agent->host_count, agent->request->listen);
	tend_until_stopped(watcher);
	agent_lock(agent);
	agent->stopping = true;
	agent_unlock_changed(agent);
	pthread_join(prober, NULL);
	return 0;
}

int main(int argc, char **argv)
{
	static struct watch_request request;
	static struct watcher watcher = { .agent = { &request, PTHREAD_MUTEX_INITIALIZER, .hello_fd = -1 } };
	struct error err = { 0 };

	process_begin();
	/* Or each thread would keep a heap of its own, and every scrape's page would stay in one. */
	mallopt(M_ARENA_MAX, 1);
	mallopt(M_MMAP_THRESHOLD, 128 * KIB);
	if (argc < 2)
		error_set(&err, "usage", NULL, "this program is for 'rdmameter watch' to run");
	else if (watch_parse(argv, &request, &err) == 0 && start(&watcher, &err) == 0)
		run(&watcher, &err);
	http_stop(&watcher.server);
	rails_close(&watcher.agent);
	roster_close(&watcher.roster);
	return command_finish(&err);
}
