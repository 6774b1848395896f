/* SPDX-License-Identifier: BSD-2-Clause */
/* Writes and checks the agents' messages. Numbers are big-endian, and a later release may use the padding. */
#include "watch/wire.h"

#include "util/text.h"

#include <endian.h>
#include <string.h>

#define PROBE_MAGIC 0x52445031 /* RDP1 */
#define HELLO_MAGIC 0x52444831 /* RDH1 */

struct probe_layout {
	uint32_t magic, kind;
	uint64_t token;
	uint32_t sequence, delay_ns, unseen_ns, cookie;
};

struct hello_layout {
	uint32_t magic;
	uint8_t is_reply, rail, rail_count, status;
	uint64_t nonce, token, answering_ns;
	struct datagram_address address;
	char device[DEVICE_LABEL_BYTES];
	char host[256];
	uint64_t unchecked_ns;
	uint8_t only_answers, padding[55];
};

_Static_assert(sizeof(struct probe_layout) == ANSWER_BYTES, "the layout has no gaps");
_Static_assert(sizeof(struct hello_layout) == HELLO_BYTES, "the layout has no gaps");
_Static_assert(2 * ANSWER_BYTES <= PROBE_BYTES, "an agent sends no more than it got");

static size_t length_of(enum probe_kind kind)
{
	return kind == PROBE_REQUEST ? PROBE_BYTES : ANSWER_BYTES;
}

size_t probe_encode(const struct probe_message *message, uint8_t data[PROBE_BYTES])
{
	const struct probe_layout layout = {
		.magic = htobe32(PROBE_MAGIC),
		.kind = htobe32(message->kind),
		.token = htobe64(message->token),
		.sequence = htobe32(message->sequence),
		.delay_ns = htobe32(message->delay_ns),
		.unseen_ns = htobe32(message->unseen_ns),
		.cookie = htobe32(message->cookie),
	};

	memset(data, 0, PROBE_BYTES);
	memcpy(data, &layout, sizeof layout);
	return length_of(message->kind);
}

bool probe_decode(struct probe_message *message, const uint8_t *data, size_t bytes)
{
	struct probe_layout layout;

	if (bytes < sizeof layout)
		return false;
	memcpy(&layout, data, sizeof layout);
	uint32_t kind = be32toh(layout.kind);

	if (be32toh(layout.magic) != PROBE_MAGIC || kind < PROBE_REQUEST || kind > PROBE_DELAY)
		return false;
	*message = (struct probe_message){
		.kind = kind,
		.token = be64toh(layout.token),
		.sequence = be32toh(layout.sequence),
		.delay_ns = be32toh(layout.delay_ns),
		.unseen_ns = be32toh(layout.unseen_ns),
		.cookie = be32toh(layout.cookie),
	};
	return message->token && bytes >= length_of(kind);
}

void watch_hello_encode(const struct watch_hello *hello, uint8_t data[HELLO_BYTES])
{
	struct hello_layout layout = {
		.magic = htobe32(HELLO_MAGIC),
		.is_reply = hello->is_reply,
		.rail = hello->rail,
		.rail_count = hello->rail_count,
		.status = hello->status,
		.nonce = htobe64(hello->nonce),
		.token = htobe64(hello->token),
		.answering_ns = htobe64(hello->answering_ns),
		.address = hello->address,
		.unchecked_ns = htobe64(hello->unchecked_ns),
		.only_answers = hello->only_answers,
	};

	TEXT_COPY(layout.device, hello->device);
	TEXT_COPY(layout.host, hello->host);
	memcpy(data, &layout, sizeof layout);
}

bool watch_hello_decode(struct watch_hello *hello, const uint8_t *data, size_t bytes)
{
	struct hello_layout layout;

	if (bytes < sizeof layout)
		return false;
	memcpy(&layout, data, sizeof layout);
	if (be32toh(layout.magic) != HELLO_MAGIC || layout.status > PORT_UP ||
	    !memchr(layout.host, '\0', sizeof hello->host) ||
	    !memchr(layout.device, '\0', sizeof layout.device))
		return false;
	*hello = (struct watch_hello){
		.is_reply = layout.is_reply,
		.nonce = be64toh(layout.nonce),
		.rail = layout.rail,
		.rail_count = layout.rail_count,
		.status = layout.status,
		.address = layout.address,
		.token = be64toh(layout.token),
		.answering_ns = be64toh(layout.answering_ns),
		.unchecked_ns = be64toh(layout.unchecked_ns),
		.only_answers = layout.only_answers,
	};
	TEXT_COPY(hello->host, layout.host);
	TEXT_COPY(hello->device, layout.device);
	return true;
}
