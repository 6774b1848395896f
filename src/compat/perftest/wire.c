/* SPDX-License-Identifier: BSD-2-Clause */
/* The bytes of perftest's control messages. */
#include "compat/perftest/wire.h"

#include "util/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The bytes after the marker are kept for later use. */
#define MARKER "ext1"
const uint8_t our_version[VERSION_BYTES] = PERFTEST_VERSION "\0" MARKER;

static void put(uint8_t *at, size_t width, uint64_t value)
{
	for (; width--; value >>= 8)
		at[width] = value;
}

static uint64_t get(const uint8_t *at, size_t width)
{
	uint64_t value = 0;

	while (width--)
		value = value << 8 | *at++;
	return value;
}

unsigned version_decode(const uint8_t bytes[VERSION_BYTES])
{
	if (!memchr(bytes, 0, VERSION_BYTES) || !isdigit(bytes[0]) || !memchr(bytes, '.', 3))
		return 0;
	return (unsigned)lround(100 * fmin(strtod((const char *)bytes, NULL), 1000));
}

bool version_is_extended(const uint8_t bytes[VERSION_BYTES])
{
	return memcmp(bytes + sizeof PERFTEST_VERSION, MARKER, strlen(MARKER)) == 0;
}

/* In the order in which they are compared. Ours lie in the firmware version, which perftest does not read. */
enum wire_field {
	REVERSED,
	BIDIR,
	CM_QPS,
	MULTICAST,
	RUN_KIND,
	TRANSPORT,
	VERB,
	TEST,
	ATOMIC_KIND,
	TIMED,
	UNIT,
	SIZE,
	COUNT,
	QUEUES,
	SECONDS,
	CM,
	DURATION_NS,
	MARGIN_NS,
	GAP_NS,
	SIZE_GIVEN,
	COUNT_GIVEN,
	VALIDATES,
	TX_DEPTH,
	NO_REORDER,
	FIELD_COUNT
};
enum { KIND_ONE, KIND_SWEEP, KIND_ENDLESS, VERB_ATOMIC = OP_FETCH_ADD, OURS_AT = 80, READS_AT = 224 };
#define MOST_COUNT 100000000000000
#define MOST_GAP_NS (3600 * SECOND)

static const char *const kinds[] = { "one size", "--all", "--run_infinitely", NULL };
static const char *const transports[] = { "RC", "UC", "UD", "raw Ethernet", "XRC", "DC", "SRD", NULL };
static const char *const verbs[] = { "send", "send-imm", "write", "write-imm", "read", "atomic", NULL };
static const char *const atomics[] = { "CMP_AND_SWAP", "FETCH_AND_ADD", NULL };
static const char *const units[] = { "on", "off", NULL };
static const char *const switches[] = { "off", "on", NULL };

static const struct block_field {
	unsigned at, width;
	const char *name;
	const char *const *words;
} fields[] = {
	[REVERSED] = { 80, 1, "--reversed", switches },
	[BIDIR] = { 81, 1, "--bidirectional", switches },
	[CM_QPS] = { 82, 1, "--rdma_cm", switches },
	[MULTICAST] = { 83, 1, "--mcg", switches },
	[RUN_KIND] = { 0, 4, "the kind of run", kinds },
	[TRANSPORT] = { 4, 4, "--connection", transports },
	[VERB] = { 8, 4, "the operation", verbs },
	[TEST] = { 12, 4, "the test", test_names },
	[ATOMIC_KIND] = { 16, 4, "--atomic_type", atomics },
	[TIMED] = { 20, 4, "--duration", switches },
	[UNIT] = { 24, 4, "--report_gbits", units },
	[SIZE] = { 32, 8, "--size" },
	[COUNT] = { 40, 8, "--iters" },
	[QUEUES] = { 52, 4, "--qp" },
	[SECONDS] = { 56, 4, "--duration" },
	[CM] = { 60, 4, "-R or -z", switches },
	[DURATION_NS] = { 88, 8, "--duration" },
	[MARGIN_NS] = { 96, 8, "--margin" },
	[GAP_NS] = { 104, 8, "--latency_gap" },
	[SIZE_GIVEN] = { 84, 1, "--size", switches },
	[COUNT_GIVEN] = { 85, 1, "--iters", switches },
	[VALIDATES] = { 76, 4, "--data_validation", switches },
	[TX_DEPTH] = { 86, 2, "--tx-depth" },
	[NO_REORDER] = { 68, 4, "--no_enhanced_reorder", switches },
	{ 48, 4, "--aes_xts", switches },
	{ 72, 4, "--sig_offload", switches },
};

void block_encode(const struct block *block, uint8_t bytes[BLOCK_BYTES])
{
	const struct perftest_params *p = &block->params;
	const uint64_t values[FIELD_COUNT] = {
		[REVERSED] = p->reversed,
		[BIDIR] = p->bidir,
		[CM_QPS] = p->cm_queues,
		[MULTICAST] = p->multicast,
		[RUN_KIND] = p->endless ? KIND_ENDLESS : p->sweep * KIND_SWEEP,
		[TRANSPORT] = text_find(transports, qp_types[p->qp_type].label),
		[VERB] = MIN((unsigned)p->op, VERB_ATOMIC),
		[TEST] = p->test,
		[ATOMIC_KIND] = p->op == OP_FETCH_ADD,
		[TIMED] = !params_counted(p),
		[UNIT] = !block->gbits,
		[SIZE] = p->size_bytes,
		[COUNT] = p->duration_ns ? 0 : p->count,
		[QUEUES] = params_qp_count(p),
		[SECONDS] = howmany(p->duration_ns ?: DEFAULT_PERIOD_NS, SECOND),
		[CM] = block->cm_control,
		[DURATION_NS] = p->duration_ns,
		[MARGIN_NS] = p->margin_ns,
		[GAP_NS] = p->gap_ns,
		[SIZE_GIVEN] = p->size_given,
		[COUNT_GIVEN] = p->count_given,
		[VALIDATES] = p->validates,
		[TX_DEPTH] = p->tx_depth,
		[NO_REORDER] = block->no_enhanced_reorder,
	};

	memset(bytes, 0, BLOCK_BYTES);
	for (size_t i = 0; i < FIELD_COUNT; i++)
		if (block->extended || fields[i].at < OURS_AT)
			put(bytes + fields[i].at, fields[i].width, values[i]);
	/* It lies in a struct ibv_device_attr, which is sent as it is in memory. */
	memcpy(bytes + READS_AT, &block->reads, sizeof block->reads);
}

static uint64_t field_of(const uint8_t *bytes, size_t field)
{
	return get(bytes + fields[field].at, fields[field].width);
}

static int decode_extension(struct perftest_params *p, const uint8_t *bytes)
{
	p->duration_ns = field_of(bytes, DURATION_NS);
	p->margin_ns = field_of(bytes, MARGIN_NS);
	p->gap_ns = field_of(bytes, GAP_NS);
	p->size_given = field_of(bytes, SIZE_GIVEN);
	p->count_given = field_of(bytes, COUNT_GIVEN);
	if (p->validates)
		p->tx_depth = field_of(bytes, TX_DEPTH) ?: p->tx_depth;
	return p->duration_ns > INT64_MAX || p->margin_ns > INT64_MAX || p->gap_ns > MOST_GAP_NS ? -1 : 0;
}

int block_decode(struct block *block, const uint8_t *bytes, struct error *err)
{
	uint64_t size = field_of(bytes, SIZE), count = field_of(bytes, COUNT),
		 kind = field_of(bytes, RUN_KIND);
	struct perftest_params *p = &block->params;

	if (op_is_atomic(p->op))
		p->op = field_of(bytes, ATOMIC_KIND) ? OP_FETCH_ADD : OP_CMP_SWAP;
	p->sweep = kind == KIND_SWEEP;
	p->endless = kind == KIND_ENDLESS;
	p->size_bytes = op_is_atomic(p->op) ? ATOMIC_BYTES : size;
	p->size_given = !p->sweep;
	p->count = count ?: p->count;
	p->count_given = count && !p->endless;
	p->duration_ns = count ? 0 : field_of(bytes, SECONDS) * SECOND;
	block->gbits = !field_of(bytes, UNIT);
	memcpy(&block->reads, bytes + READS_AT, sizeof block->reads);
	if (size < 1 || size >= MAX_MESSAGE_BYTES || count == 1 || count > MOST_COUNT ||
	    (!count && !field_of(bytes, SECONDS)) || (block->extended && decode_extension(p, bytes)))
		return fail(err, "protocol", NULL, "the peer's parameters make no sense");
	return 0;
}

static struct shown show_field(const uint8_t *bytes, size_t field)
{
	const char *const *words = fields[field].words;
	uint64_t value = field_of(bytes, field);
	struct shown shown = show_typed(value, UNIT_COUNT);

	for (uint64_t i = 0; words && words[i]; i++)
		if (i == value)
			TEXT_COPY(shown.text, words[i]);
	return shown;
}

int block_compare(const uint8_t *ours, const uint8_t *theirs, bool extended, struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if ((extended || fields[i].at < OURS_AT) && field_of(ours, i) != field_of(theirs, i))
			return fail(err, "mismatch", "give both ends the same command and options",
				    "the two ends differ: %s is %s here and %s at the other end",
				    fields[i].name, show_field(ours, i).text, show_field(theirs, i).text);
	return 0;
}

enum { VADDR_AT = 24, MARKS_AT = 32, GID_FROM_END = 24, SRQN_FROM_END = 8, TEXT_GID_AT = 50 };

static bool text_has_gid(enum record_form form)
{
	return form >= RECORD_TEXT_WITH_GID;
}

static bool text_has_marks(enum record_form form)
{
	return form == RECORD_MARKED_TEXT || form == RECORD_MARKED_TEXT_WITH_GID;
}

static void encode_text(const struct record *r, enum record_form form, char *text)
{
	snprintf(text, form, "%04x:%04x:%06x:%06x:%08x:%016" PRIx64 ":", r->lid, r->reads, r->qpn, r->psn,
		 r->rkey, r->vaddr);
	if (text_has_marks(form))
		text_append(text, form, "%016" PRIx64 ":", r->marks);
	for (size_t i = 0; text_has_gid(form) && i < sizeof r->gid; i++)
		text_append(text, form, "%02x:", r->gid.s6_addr[i]);
	text_append(text, form, "%08x%s", r->srqn, text_has_gid(form) ? ":" : "");
}

static bool is_text(enum record_form form)
{
	return form != RECORD_BINARY && form != RECORD_WIDE_BINARY;
}

void record_encode(const struct record *r, enum record_form form, uint8_t *bytes)
{
	const uint32_t words[] = { r->lid, r->reads, r->qpn, r->psn, r->rkey };

	memset(bytes, 0, form);
	if (is_text(form)) {
		encode_text(r, form, (char *)bytes);
		return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		put(bytes + 4 * i, 4, words[i]);
	put(bytes + VADDR_AT, 8, r->vaddr);
	if (form == RECORD_WIDE_BINARY)
		put(bytes + MARKS_AT, 8, r->marks);
	memcpy(bytes + form - GID_FROM_END, &r->gid, sizeof r->gid);
	put(bytes + form - SRQN_FROM_END, 4, r->srqn);
}

/* Takes exactly @digits hexadecimal digits and a colon. */
static bool take_hex(const char **at, size_t digits, uint64_t *value)
{
	if (strspn(*at, "0123456789abcdef") != digits || (*at)[digits] != ':')
		return false;
	*value = strtoull(*at, NULL, 16);
	*at += digits + 1;
	return true;
}

static bool decode_text(struct record *r, enum record_form form, const char *at)
{
	static const size_t widths[] = { 4, 4, 6, 6, 8, 16 };
	uint64_t v[ARRAY_SIZE(widths)] = { 0 }, byte = 0;
	bool good = !at[form - 1];

	for (size_t i = 0; i < ARRAY_SIZE(widths); i++)
		good = good && take_hex(&at, widths[i], &v[i]);
	*r = (struct record){ v[0], v[1], v[2], v[3], v[4], v[5] };
	if (text_has_marks(form))
		good = good && take_hex(&at, 16, &r->marks);
	for (size_t i = 0; text_has_gid(form) && i < sizeof r->gid; i++) {
		good = good && take_hex(&at, 2, &byte);
		r->gid.s6_addr[i] = byte;
	}
	r->srqn = good ? strtoul(at, NULL, 16) : 0;
	return good;
}

bool record_decode(struct record *r, enum record_form form, const uint8_t *bytes)
{
	if (is_text(form))
		return decode_text(r, form, (const char *)bytes);
	*r = (struct record){ get(bytes, 4),	  get(bytes + 4, 4),  get(bytes + 8, 4),
			      get(bytes + 12, 4), get(bytes + 16, 4), get(bytes + VADDR_AT, 8) };
	memcpy(&r->gid, bytes + form - GID_FROM_END, sizeof r->gid);
	if (form == RECORD_WIDE_BINARY)
		r->marks = get(bytes + MARKS_AT, 8);
	r->srqn = get(bytes + form - SRQN_FROM_END, 4);
	return true;
}

enum record_form record_text_form(bool marked, bool with_gid)
{
	if (marked)
		return with_gid ? RECORD_MARKED_TEXT_WITH_GID : RECORD_MARKED_TEXT;
	return with_gid ? RECORD_TEXT_WITH_GID : RECORD_TEXT;
}

bool record_text_has_gid(const uint8_t *bytes, bool marked)
{
	return bytes[TEXT_GID_AT + 2 + marked * (RECORD_MARKED_TEXT - RECORD_TEXT)] == ':';
}

union word {
	uint64_t bits;
	double real;
};

void report_encode(const struct rate *rate, bool gbits, uint64_t words[REPORT_WORDS])
{
	const union word values[REPORT_WORDS] = {
		{ rate->size_bytes },
		{ rate->count },
		{ .real = bandwidth_in(gbits, rate->peak_bytes_per_second) },
		{ .real = bandwidth_in(gbits, rate->bytes_per_second) },
		{ .real = rate->per_second / 1e6 },
	};

	for (size_t i = 0; i < REPORT_WORDS; i++)
		words[i] = htobe64(values[i].bits);
}

static double real_of(uint64_t word)
{
	double real = (union word){ be64toh(word) }.real;

	return isfinite(real) && real > 0 && real < 1e18 ? real : 0;
}

struct rate report_decode(const uint64_t words[REPORT_WORDS])
{
	double peak = real_of(words[2]), average = real_of(words[3]), per_second = real_of(words[4]) * 1e6;

	return rate_of(be64toh(words[0]), be64toh(words[1]), per_second,
		       average ? per_second * peak / average : 0);
}
