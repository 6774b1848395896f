/* SPDX-License-Identifier: BSD-2-Clause */
/* The posts whose completions a CQ owes, by their contexts. */
#include "trace/ofi/pending.h"

#include "lib/keep_errno.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

enum { CHAIN_BITS = 10, CHAINS = 1 << CHAIN_BITS, MOST_PENDING = 1 << 18 };

struct pending_node {
	TAILQ_ENTRY(pending_node) link;
	struct pending_post post;
};

TAILQ_HEAD(pending_chain, pending_node);

struct pending_table {
	pthread_mutex_t lock;
	uint32_t nodes;
	struct pending_chain spare, chains[CHAINS];
};

static struct pending_chain *chain_of(struct pending_table *table, const void *context)
{
	return &table->chains[KEY(context) * 0x9e3779b97f4a7c15ULL >> (64 - CHAIN_BITS)];
}

struct pending_table *pending_new(void)
{
	KEEP_ERRNO;
	struct pending_table *table = calloc(1, sizeof *table);

	if (!table)
		return NULL;
	pthread_mutex_init(&table->lock, NULL);
	TAILQ_INIT(&table->spare);
	for (size_t i = 0; i < CHAINS; i++)
		TAILQ_INIT(&table->chains[i]);
	return table;
}

void pending_free(struct pending_table *table)
{
	if (!table)
		return;
	for (size_t i = 0; i < CHAINS; i++)
		TAILQ_CONCAT(&table->spare, &table->chains[i], link);
	for (struct pending_node *node = TAILQ_FIRST(&table->spare), *next; node; node = next) {
		next = TAILQ_NEXT(node, link);
		free(node);
	}
	free(table);
}

static void release(struct pending_table *table, struct pending_chain *chain, struct pending_node *node)
{
	TAILQ_REMOVE(chain, node, link);
	TAILQ_INSERT_HEAD(&table->spare, node, link);
}

bool pending_add(struct pending_table *table, const struct pending_post *post)
{
	KEEP_ERRNO;

	pthread_mutex_lock(&table->lock);
	struct pending_node *node = TAILQ_FIRST(&table->spare);

	if (node)
		TAILQ_REMOVE(&table->spare, node, link);
	else if (table->nodes < MOST_PENDING && (node = malloc(sizeof *node)))
		table->nodes++;
	if (node) {
		node->post = *post;
		TAILQ_INSERT_TAIL(chain_of(table, post->context), node, link);
	}
	pthread_mutex_unlock(&table->lock);
	return node;
}

void pending_cancel(struct pending_table *table, const struct pending_post *post)
{
	struct pending_chain *chain = chain_of(table, post->context);
	struct pending_node *node;

	pthread_mutex_lock(&table->lock);
	node = TAILQ_LAST(chain, pending_chain);
	while (node && (node->post.context != post->context || node->post.stats != post->stats ||
			node->post.kind != post->kind))
		node = TAILQ_PREV(node, pending_chain, link);
	if (node)
		release(table, chain, node);
	pthread_mutex_unlock(&table->lock);
}

static bool fits(const struct pending_post *post, const void *context, uint64_t flags)
{
	bool says_which = flags & (FI_SEND | FI_RECV | FI_READ | FI_WRITE);

	return post->context == context &&
	       (!says_which || !(flags & FI_RECV) == (post->kind != MESSAGE_RECV));
}

bool pending_take(struct pending_table *table, const void *context, uint64_t flags, struct pending_post *post)
{
	struct pending_chain *chain = chain_of(table, context);
	struct pending_node *node;

	pthread_mutex_lock(&table->lock);
	node = TAILQ_FIRST(chain);
	while (node && !fits(&node->post, context, flags))
		node = TAILQ_NEXT(node, link);
	if (node) {
		*post = node->post;
		/* A buffer for many messages stays posted until a completion says that it is used up. */
		if (!(post->flags & FI_MULTI_RECV) || (flags & FI_MULTI_RECV) || !flags)
			release(table, chain, node);
	}
	pthread_mutex_unlock(&table->lock);
	return node;
}

void pending_forget(struct pending_table *table, const struct traced_fid *endpoint)
{
	pthread_mutex_lock(&table->lock);
	for (struct pending_chain *chain = table->chains; chain < table->chains + CHAINS; chain++) {
		for (struct pending_node *node = TAILQ_FIRST(chain), *next; node; node = next) {
			next = TAILQ_NEXT(node, link);
			if (node->post.endpoint == endpoint)
				release(table, chain, node);
		}
	}
	pthread_mutex_unlock(&table->lock);
}
