/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Preloaded, it spoils one of the program's own calls, and keeps count of what the program holds.
 *
 * FAULT="ACTION NAME SITE N" is about the Nth call of NAME from SITE, an offset in the program. ACTION is
 * fail; persist, which also fails every later call of NAME; kill; or freeze. Lines are added to FAULT_LOG:
 *
 *   process PID         it has started
 *   call NAME SITE N    the call has returned; past LISTED_CALLS only where N is a power of two
 *   fault               the fault has struck
 *   leak NAME SITE      what that call gave is still held at exit
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SHOWN __attribute__((visibility("default")))

/* Every function here takes at most six integers or pointers, so one type serves for all. */
typedef uintptr_t word;
typedef word function(word, word, word, word, word, word);

enum { LISTED_CALLS = 32, MAX_SITES = 1021, MAX_HELD = 1 << 16 };
enum failure { NEVER, GIVES_NULL, GIVES_MINUS_ONE, GIVES_CAUSE, GIVES_MINUS_CAUSE };
enum effect { NOTHING, MAKES, OPENS, OPENS_TWO, RESIZES, FREES, CLOSES, MAKES_ID, MAKES_QP, MAKES_EVENT };

struct call {
	const char *name;
	enum failure failure;
	int cause;
	enum effect effect;
	function *real;
};

static struct site {
	const struct call *call;
	word offset;
	unsigned long count;
} sites[MAX_SITES];

static struct holding {
	word thing; /* a pointer, or a descriptor */
	const struct site *site;
} held[MAX_HELD];

static size_t held_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static word program_start, program_bytes;
static int log_fd = -1;

static struct {
	char action[16], name[64];
	unsigned long offset, nth;
	bool struck;
} fault;

/* dprintf() would allocate. */
#define NOTE(...)                                                                                            \
	do {                                                                                                 \
		char line[128];                                                                              \
		(void)!write(log_fd, line, snprintf(line, sizeof line, __VA_ARGS__));                        \
	} while (0)

static void hold(word thing, const struct site *site)
{
	pthread_mutex_lock(&lock);
	if (held_count == MAX_HELD)
		abort();
	held[held_count++] = (struct holding){ thing, site };
	pthread_mutex_unlock(&lock);
}

static void let_go(word thing)
{
	pthread_mutex_lock(&lock);
	for (size_t i = held_count; i--;) {
		if (held[i].thing == thing) {
			held[i] = held[--held_count];
			break;
		}
	}
	pthread_mutex_unlock(&lock);
}

static struct site *count_call(const struct call *call, word offset, unsigned long *nth)
{
	size_t at = offset % MAX_SITES;

	pthread_mutex_lock(&lock);
	while (sites[at].call && (sites[at].call != call || sites[at].offset != offset))
		at = (at + 1) % MAX_SITES;
	sites[at] = (struct site){ call, offset, *nth = sites[at].count + 1 };
	pthread_mutex_unlock(&lock);
	return &sites[at];
}

static bool must_fail(const struct site *site, unsigned long nth)
{
	if (strcmp(site->call->name, fault.name) != 0)
		return false;
	if (site->offset != fault.offset || nth != fault.nth)
		return fault.struck && strcmp(fault.action, "persist") == 0;
	fault.struck = true;
	NOTE("fault\n");
	if (strcmp(fault.action, "kill") == 0 || strcmp(fault.action, "freeze") == 0)
		raise(*fault.action == 'k' ? SIGKILL : SIGSTOP);
	return true;
}

/* A call that returns its cause need not leave it in errno too. */
static word failure_of(const struct call *call)
{
	errno = call->failure == GIVES_NULL || call->failure == GIVES_MINUS_ONE ? call->cause : 0;
	return (word[]){
		[GIVES_MINUS_ONE] = -1, [GIVES_CAUSE] = call->cause, [GIVES_MINUS_CAUSE] = -call->cause
	}[call->failure];
}

static void hold_event(const struct rdma_cm_event *event, const struct site *site)
{
	hold((word)event, site);
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		hold((word)event->id, site);
}

static void hold_outcome(const struct site *site, const word *arguments, word result)
{
	enum effect effect = site->call->effect;

	if ((effect == MAKES || effect == RESIZES) && result && result != (word)-1)
		hold(result, site);
	if (effect == OPENS && (int)result >= 0)
		hold((int)result, site);
	if ((int)result)
		return;
	// NOLINTBEGIN(clang-analyzer-core.NullDereference): a call with such an effect has such an argument
	for (int i = 0; effect == OPENS_TWO && i < 2; i++)
		hold(((int *)arguments[strcmp(site->call->name, "socketpair") ? 0 : 3])[i], site);
	if (effect == MAKES_ID)
		hold(*(word *)arguments[1], site);
	if (effect == MAKES_QP)
		hold((word)((struct rdma_cm_id *)arguments[0])->qp, site);
	if (effect == MAKES_EVENT)
		hold_event(*(struct rdma_cm_event **)arguments[1], site);
	// NOLINTEND(clang-analyzer-core.NullDereference)
}

/* dlsym() may free the text of its last error while it is looking for free(). That text is then lost. */
static bool find_real(struct call *call)
{
	static _Thread_local __attribute__((tls_model("initial-exec"))) volatile bool finding;

	if (!call->real && !finding) {
		finding = true;
		call->real = (function *)dlsym(RTLD_NEXT, call->name);
		finding = false;
	}
	return call->real;
}

/* A write is a step only if it goes to the peer, and not to the log or to standard output. */
static bool writes_to_file(const struct call *call, word fd)
{
	struct stat file;

	return strcmp(call->name, "write") == 0 && fstat((int)fd, &file) == 0 && S_ISREG(file.st_mode);
}

/* A release that is made to fail is still carried out, or it would count as a leak. */
static word pass(struct call *call, word caller, const word *a)
{
	unsigned long nth = 0;
	bool own = caller - program_start < program_bytes && !writes_to_file(call, a[0]);
	const struct site *site = own && call->cause ? count_call(call, caller - program_start, &nth) : NULL;
	bool fails = site && must_fail(site, nth);

	if (fails && call->effect != FREES)
		return failure_of(call);
	if (held_count && (call->effect == FREES || call->effect == RESIZES || call->effect == CLOSES))
		let_go(call->effect == CLOSES ? (word)(int)a[0] : a[0]);
	word result = find_real(call) ? call->real(a[0], a[1], a[2], a[3], a[4], a[5]) : 0;
	int cause = errno;

	if (site)
		hold_outcome(site, a, result);
	if (site && (nth <= LISTED_CALLS || !(nth & (nth - 1))))
		NOTE("call %s %#lx %lu\n", call->name, (unsigned long)site->offset, nth);
	errno = cause;
	return fails ? failure_of(call) : result;
}

#define ARGUMENTS word a, word b, word c, word d, word e, word f
#define PASS(call) pass(call, (word)__builtin_return_address(0), (word[]){ a, b, c, d, e, f })

/* For a function that is reached through a pointer. */
#define HOOK(name, ...)                                                                                      \
	static struct call name##_call = { #name, __VA_ARGS__ };                                             \
	static word name##_hook(ARGUMENTS)                                                                   \
	{                                                                                                    \
		return PASS(&name##_call);                                                                   \
	}

#define WRAP(name, ...)                                                                                      \
	SHOWN function name##_wrapper __asm__(#name);                                                        \
	word name##_wrapper(ARGUMENTS)                                                                       \
	{                                                                                                    \
		static struct call call = { #name, __VA_ARGS__ };                                            \
		return PASS(&call);                                                                          \
	}

/* clang-format off */
WRAP(malloc, GIVES_NULL, ENOMEM, MAKES)
WRAP(calloc, GIVES_NULL, ENOMEM, MAKES)
WRAP(realloc, GIVES_NULL, ENOMEM, RESIZES)
WRAP(aligned_alloc, GIVES_NULL, ENOMEM, MAKES)
WRAP(strdup, GIVES_NULL, ENOMEM, MAKES)
WRAP(mmap64, GIVES_MINUS_ONE, ENOMEM, MAKES)
WRAP(free, NEVER, 0, FREES)
WRAP(munmap, NEVER, 0, FREES)
WRAP(pthread_create, GIVES_CAUSE, EAGAIN)
WRAP(fork, GIVES_MINUS_ONE, EAGAIN)
WRAP(eventfd, GIVES_MINUS_ONE, EMFILE, OPENS)
WRAP(timerfd_create, GIVES_MINUS_ONE, EMFILE, OPENS)
WRAP(signalfd, GIVES_MINUS_ONE, EMFILE, OPENS)
WRAP(epoll_create1, GIVES_MINUS_ONE, EMFILE, OPENS)
WRAP(socketpair, GIVES_MINUS_ONE, EMFILE, OPENS_TWO)
WRAP(pipe2, GIVES_MINUS_ONE, EMFILE, OPENS_TWO)
WRAP(close, NEVER, 0, CLOSES)
WRAP(listen, GIVES_MINUS_ONE, EIO)
WRAP(send, GIVES_MINUS_ONE, EIO)
WRAP(write, GIVES_MINUS_ONE, EIO)

WRAP(ibv_get_device_list, GIVES_NULL, EIO, MAKES)
WRAP(ibv_free_device_list, NEVER, 0, FREES)
WRAP(ibv_close_device, GIVES_MINUS_ONE, EIO, FREES)
WRAP(ibv_query_device, GIVES_CAUSE, EIO)
WRAP(ibv_query_port, GIVES_CAUSE, EIO)
WRAP(ibv_query_pkey, GIVES_MINUS_ONE, EIO)
WRAP(ibv_query_qp, GIVES_CAUSE, EIO)
WRAP(_ibv_query_gid_ex, GIVES_CAUSE, EIO)
WRAP(_ibv_query_gid_table, GIVES_MINUS_CAUSE, EIO)
WRAP(ibv_alloc_pd, GIVES_NULL, EIO, MAKES)
WRAP(ibv_dealloc_pd, GIVES_CAUSE, EIO, FREES)
WRAP(ibv_reg_mr, GIVES_NULL, EIO, MAKES)
WRAP(ibv_reg_mr_iova2, GIVES_NULL, EIO, MAKES)
WRAP(ibv_dereg_mr, GIVES_CAUSE, EIO, FREES)
WRAP(ibv_create_comp_channel, GIVES_NULL, EIO, MAKES)
WRAP(ibv_destroy_comp_channel, GIVES_CAUSE, EIO, FREES)
WRAP(ibv_create_cq, GIVES_NULL, EIO, MAKES)
WRAP(ibv_destroy_cq, GIVES_CAUSE, EIO, FREES)
WRAP(ibv_create_srq, GIVES_NULL, EIO, MAKES)
WRAP(ibv_destroy_srq, GIVES_CAUSE, EIO, FREES)
WRAP(ibv_create_qp, GIVES_NULL, EIO, MAKES)
WRAP(ibv_modify_qp, GIVES_CAUSE, EIO)
WRAP(ibv_destroy_qp, GIVES_CAUSE, EIO, FREES)
WRAP(ibv_create_ah, GIVES_NULL, EIO, MAKES)
WRAP(ibv_init_ah_from_wc, GIVES_MINUS_ONE, EIO)
WRAP(ibv_destroy_ah, GIVES_CAUSE, EIO, FREES)
WRAP(ibv_attach_mcast, GIVES_CAUSE, EIO)
WRAP(ibv_get_cq_event, GIVES_MINUS_ONE, EIO)
WRAP(ibv_get_async_event, GIVES_MINUS_ONE, EIO)
HOOK(ibv_post_send, GIVES_CAUSE, EIO)
HOOK(ibv_post_recv, GIVES_CAUSE, EIO)
HOOK(ibv_post_srq_recv, GIVES_CAUSE, EIO)
HOOK(ibv_poll_cq, GIVES_MINUS_CAUSE, EIO)
HOOK(ibv_req_notify_cq, GIVES_CAUSE, EIO)
HOOK(ibv_create_qp_ex, GIVES_NULL, EIO, MAKES)
HOOK(ibv_query_port_ex, GIVES_CAUSE, EIO)

WRAP(rdma_get_devices, GIVES_NULL, EIO, MAKES)
WRAP(rdma_free_devices, NEVER, 0, FREES)
WRAP(rdma_create_event_channel, GIVES_NULL, EIO, MAKES)
WRAP(rdma_destroy_event_channel, NEVER, 0, FREES)
WRAP(rdma_create_id, GIVES_MINUS_ONE, EIO, MAKES_ID)
WRAP(rdma_destroy_id, GIVES_MINUS_ONE, EIO, FREES)
WRAP(rdma_get_cm_event, GIVES_MINUS_ONE, EIO, MAKES_EVENT)
WRAP(rdma_ack_cm_event, GIVES_MINUS_ONE, EIO, FREES)
WRAP(rdma_create_qp, GIVES_MINUS_ONE, EIO, MAKES_QP)
WRAP(rdma_create_qp_ex, GIVES_MINUS_ONE, EIO, MAKES_QP)
WRAP(rdma_set_option, GIVES_MINUS_ONE, EIO)
WRAP(rdma_bind_addr, GIVES_MINUS_ONE, EIO)
WRAP(rdma_listen, GIVES_MINUS_ONE, EIO)
WRAP(rdma_resolve_addr, GIVES_MINUS_ONE, EIO)
WRAP(rdma_resolve_route, GIVES_MINUS_ONE, EIO)
WRAP(rdma_init_qp_attr, GIVES_MINUS_ONE, EIO)
WRAP(rdma_connect, GIVES_MINUS_ONE, EIO)
WRAP(rdma_accept, GIVES_MINUS_ONE, EIO)
WRAP(rdma_establish, GIVES_MINUS_ONE, EIO)
WRAP(rdma_notify, GIVES_MINUS_ONE, EIO)
WRAP(rdma_disconnect, GIVES_MINUS_ONE, EIO)
/* clang-format on */

#define SET_HOOK(pointer, name)                                                                              \
	do {                                                                                                 \
		if ((pointer) && (void *)(pointer) != (void *)name##_hook) {                                 \
			name##_call.real = (void *)(pointer);                                                \
			(pointer) = (void *)name##_hook;                                                     \
		}                                                                                            \
	} while (0)

SHOWN struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	static struct call call = { "ibv_open_device", GIVES_NULL, EIO, MAKES };
	struct ibv_context *context =
		(void *)pass(&call, (word)__builtin_return_address(0), (word[6]){ (word)device });

	if (!context)
		return NULL;
	SET_HOOK(context->ops.post_send, ibv_post_send);
	SET_HOOK(context->ops.post_recv, ibv_post_recv);
	SET_HOOK(context->ops.post_srq_recv, ibv_post_srq_recv);
	SET_HOOK(context->ops.poll_cq, ibv_poll_cq);
	SET_HOOK(context->ops.req_notify_cq, ibv_req_notify_cq);
	if (verbs_get_ctx(context)) {
		SET_HOOK(verbs_get_ctx(context)->create_qp_ex, ibv_create_qp_ex);
		SET_HOOK(verbs_get_ctx(context)->query_port, ibv_query_port_ex);
	}
	return context;
}

static struct call wr_complete_call = { "ibv_wr_complete", GIVES_CAUSE, EIO };

/* A provider holds its lock until the batch is completed or dropped. */
static int wr_complete_hook(struct ibv_qp_ex *qp)
{
	int cause = (int)pass(&wr_complete_call, (word)__builtin_return_address(0), (word[6]){ (word)qp });

	if (cause == EIO && qp->wr_abort)
		qp->wr_abort(qp);
	return cause;
}

SHOWN struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
	struct ibv_qp_ex *builder = ((__typeof__(&ibv_qp_to_qp_ex))dlsym(RTLD_NEXT, __func__))(qp);

	if (builder)
		SET_HOOK(builder->wr_complete, wr_complete);
	return builder;
}

static __attribute__((destructor)) void list_leaks(void)
{
	for (size_t i = 0; i < held_count; i++)
		NOTE("leak %s %#lx\n", held[i].site->call->name, (unsigned long)held[i].site->offset);
}

SHOWN void(_exit)(int status)
{
	list_leaks();
	_Exit(status);
}

/* The first object is the program. */
static int find_program(struct dl_phdr_info *object, size_t size, void *unused)
{
	(void)size, (void)unused;
	program_start = object->dlpi_addr;
	for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum;
	     part++)
		if (part->p_type == PT_LOAD && part->p_flags & PF_X)
			program_bytes = part->p_vaddr + part->p_memsz;
	return 1;
}

/* What a child inherits is its parent's to release. */
static void begin_process(void)
{
	held_count = 0;
	NOTE("process %d\n", (int)getpid());
}

static __attribute__((constructor)) void begin(void)
{
	log_fd = open(getenv("FAULT_LOG") ?: "/dev/null", O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
	// NOLINTNEXTLINE(cert-err34-c)
	sscanf(getenv("FAULT") ?: "", "%15s %63s %lx %lu", fault.action, fault.name, &fault.offset,
	       &fault.nth);
	pthread_atfork(NULL, NULL, begin_process);
	begin_process();
	dl_iterate_phdr(find_program, NULL);
}
