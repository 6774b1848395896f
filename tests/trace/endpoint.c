/* SPDX-License-Identifier: BSD-2-Clause */
/* A libfabric program with two endpoints of the provider $PROVIDER, which share a CQ. */
#include "check.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <time.h>

enum { BYTES = 4096, PATIENCE_S = 100 };

static struct fi_info *info;
static struct fid_domain *domain;
static struct fid_av *av;
static struct fid_cq *cq;
static struct fid_ep *near, *far;
static fi_addr_t far_address;
static uint64_t local[BYTES / 8], remote[BYTES / 8];

#define POST(call)                                                                                           \
	for (ssize_t rc; (rc = (call)); fi_cq_read(cq, NULL, 0))                                             \
	CHECK(rc == -FI_EAGAIN)

static struct fid_ep *open_endpoint(fi_addr_t *address)
{
	struct fid_ep *ep;
	char name[256] = "";

	CHECK(fi_endpoint(domain, info, &ep, NULL) == 0 && fi_ep_bind(ep, &av->fid, 0) == 0);
	CHECK(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV) == 0 && fi_enable(ep) == 0);
	CHECK(fi_getname(&ep->fid, name, &(size_t){ sizeof name }) == 0);
	CHECK(fi_av_insert(av, name, 1, address, 0, NULL) == 1);
	return ep;
}

static void open_all(uint64_t capabilities, enum fi_threading threading)
{
	struct fi_info *hints = fi_allocinfo();
	struct fid_fabric *fabric;

	hints->caps = capabilities;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->threading = threading;
	hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR;
	hints->fabric_attr->prov_name = getenv("PROVIDER");
	CHECK(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info) == 0);
	CHECK(fi_fabric(info->fabric_attr, &fabric, NULL) == 0 &&
	      fi_domain(fabric, info, &domain, NULL) == 0);
	CHECK(fi_av_open(domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &av, NULL) == 0);
	CHECK(fi_cq_open(domain, &(struct fi_cq_attr){ .format = FI_CQ_FORMAT_MSG }, &cq, NULL) == 0);
	near = open_endpoint(&(fi_addr_t){ 0 });
	far = open_endpoint(&far_address);
}

/* Returns the error of the next completion, or 0. */
static int await(void)
{
	struct fi_cq_err_entry entry = { 0 };
	ssize_t rc;

	while ((rc = fi_cq_read(cq, &entry, 1)) == -FI_EAGAIN)
		usleep(1000);
	CHECK(rc == 1 || (rc == -FI_EAVAIL && fi_cq_readerr(cq, &entry, 0) == 1));
	return abs(entry.err);
}

static uint64_t at, key;

static void open_region(uint64_t capabilities)
{
	struct fid_mr *mr;

	open_all(capabilities, FI_THREAD_SAFE);
	CHECK(fi_mr_reg(domain, remote, BYTES, FI_REMOTE_READ | FI_REMOTE_WRITE, 0, 1, 0, &mr, NULL) == 0);
	at = info->domain_attr->mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)remote : 0;
	key = fi_mr_key(mr);
}

static void one_sided(long count)
{
	open_region(FI_RMA | FI_ATOMIC);
	for (long i = 0; i < count; i++) {
		POST(fi_inject_write(near, local, 16, far_address, at, key));
		POST(fi_write(near, local, 1000, NULL, far_address, at, key, local));
		CHECK(await() == 0);
		POST(fi_read(near, local, 300, NULL, far_address, at, key, local));
		CHECK(await() == 0);
		POST(fi_fetch_atomic(near, local, 1, NULL, local + 1, NULL, far_address, at, key, FI_UINT64,
				     FI_SUM, local));
		CHECK(await() == 0);
	}
}

static void with_data(long count)
{
	open_region(FI_RMA);
	for (long i = 0; i < count; i++) {
		POST(fi_writedata(near, local, 1000, NULL, 7, far_address, at, key, local));
		CHECK(await() == 0 && await() == 0);
	}
}

/* Nothing reads the CQ, so the queue is soon full. */
static void refused(long seconds)
{
	open_all(FI_MSG, FI_THREAD_SAFE);
	for (time_t until = time(NULL) + seconds; time(NULL) <= until;) {
		fi_inject(near, local, 8, far_address);
		fi_send(near, local, 8, NULL, far_address, local);
	}
}

/* One receive is too short, and another is cancelled. */
static void truncated(__attribute__((unused)) long count)
{
	open_all(FI_MSG, FI_THREAD_SAFE);
	POST(fi_recv(far, remote, 10, NULL, FI_ADDR_UNSPEC, remote));
	POST(fi_inject(near, local, 100, far_address));
	CHECK(await() != 0);
	POST(fi_recv(far, remote, BYTES, NULL, FI_ADDR_UNSPEC, remote));
	CHECK(fi_cancel(&far->fid, remote) >= 0 && await() == FI_ECANCELED);
}

static void per_thread(long count)
{
	open_all(FI_MSG, FI_THREAD_COMPLETION);
	for (long i = 0; i < count; i++) {
		POST(fi_recv(far, remote, BYTES, NULL, FI_ADDR_UNSPEC, remote));
		POST(fi_send(near, local, 100, NULL, far_address, local));
		CHECK(await() == 0 && await() == 0);
	}
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = { { "one-sided", one_sided },   { "with-data", with_data },
					     { "refused", refused },	   { "truncated", truncated },
					     { "per-thread", per_thread }, { 0 } };

	alarm(PATIENCE_S);
	run_mode(modes, argc, argv);
	CHECK(fi_close(&near->fid) == 0 && fi_close(&far->fid) == 0);
	return 0;
}
