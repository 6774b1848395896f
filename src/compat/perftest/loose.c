/* SPDX-License-Identifier: BSD-2-Clause */
/* What perftest 6.29 makes of a value: strtol() into a C type, and then into the device's field. */
#include "compat/perftest/loose.h"

#include "compat/perftest/warn.h"
#include "util/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { FLOW_LABEL_MASK = 0xfffff, LEAST_MTU = 256, MOST_MTU = 4096 };

/* An option that is not listed is an int, and takes no text after the number. */
static const struct reading {
	const char *name;
	unsigned bits; /* that are kept */
	int64_t most;  /* of those, if perftest refuses more */
	bool refuses_negative, takes_suffix;
} readings[] = {
	{ "port", 16, .refuses_negative = true },
	{ "ib-port", 8 },
	{ "gid-index", 8, .most = 64 },
	{ "retry_count", 8, .refuses_negative = true },
	{ "size", 64, .takes_suffix = true },
	{ "iters", 64 },
	{ "cqe_poll", 16 },
	{ "qp-timeout", 5 },
	{ "sl", 8 },
	{ "tclass", 8 },
	{ "dlid", 16 },
	{ "mmap-offset", 64 },
	{ "cuda_mem_type", .takes_suffix = true },
};

static bool is(const struct option_row *row, const char *name)
{
	return strcmp(row->name, name) == 0;
}

static struct reading reading_of(const struct option_row *row)
{
	for (size_t i = 0; i < ARRAY_SIZE(readings); i++)
		if (is(row, readings[i].name))
			return readings[i];
	return (struct reading){ row->name };
}

/* Only the last letter of a size counts, and only in upper case. */
static uint64_t size_unit(const char *text)
{
	const char *last = text + strlen(text) - (*text != '\0');

	if (*last == 'M')
		return MIB;
	return *last == 'K' ? KIB : 1;
}

/* Returns false if perftest refuses @text. */
static bool read_integer(const struct option_row *row, const char *text, int64_t *value)
{
	struct reading reading = reading_of(row);
	char *rest;

	*value = strtoll(text, &rest, 0);
	if ((*rest && !reading.takes_suffix) || ((int32_t)*value < 0 && reading.refuses_negative))
		return false;
	if (is(row, "size"))
		*value = (int64_t)((uint64_t)*value * size_unit(text));
	if (!reading.bits)
		*value = (int32_t)*value;
	else if (reading.bits < 64)
		*value &= (1 << reading.bits) - 1;
	return !reading.most || *value <= reading.most;
}

static bool is_mtu(uint64_t bytes)
{
	return bytes >= LEAST_MTU && bytes <= MOST_MTU && powerof2(bytes);
}

static void say(const struct option_row *row, const char *text, const char *used)
{
	output_warn("--%s '%.80s' is taken as %s, as perftest takes it", row->name, text, used);
}

static void take_ports_mtu(const struct option_row *row, struct options *o, const char *text)
{
	o->mtu = UNSET;
	say(row, text, "the port's MTU");
}

static bool set_integer(const struct option_row *row, struct options *o, const char *text)
{
	int64_t value;

	if (!read_integer(row, text, &value))
		return false;
	bool in_range = value >= 0 && (uint64_t)value <= row->max;

	if (is(row, "mtu") && !is_mtu(value)) {
		take_ports_mtu(row, o, text);
		return true;
	}
	if (is(row, "outs") && !in_range) {
		o->reads = 0;
		say(row, text, "the device's limit");
		return true;
	}
	if (is(row, "pkey_index") && value > 0 && !in_range)
		value = 0;
	const char *used = FORMAT("%" PRId64, value);

	if (option_set(row, o, used, &(struct error){ 0 }))
		return false;
	say(row, text, used);
	return true;
}

static bool set_flow_labels(const struct option_row *row, struct options *o, const char *text)
{
	struct list labels = { 0 };
	char used[128] = "";

	for (const char *at = text; at; at = strchr(at, ',')) {
		if (labels.count == LIST_MAX)
			return false;
		at += labels.count != 0;
		uint64_t label = strtoll(at, NULL, 0) & FLOW_LABEL_MASK;

		text_append(used, sizeof used, "%s%" PRIu64, labels.count ? "," : "", label);
		labels.item[labels.count++] = label;
	}
	o->flow_labels = labels;
	say(row, text, used);
	return true;
}

int loose_set(const struct option_row *row, struct options *o, const char *text, struct error *err)
{
	struct error refusal = { 0 };

	if (option_set(row, o, text, &refusal) == 0) {
		if (is(row, "mtu") && !is_mtu(o->mtu))
			take_ports_mtu(row, o, text);
		return 0;
	}
	if (row->kind == OPTION_NUMBER && set_integer(row, o, text))
		return 0;
	if (is(row, "flow_label") && set_flow_labels(row, o, text))
		return 0;
	return error_adopt(err, &refusal);
}

/* perftest takes a word with no number as 0, and a limit of 0 would pass every run. */
int loose_real(const char *name, const char *text, double least, double *value, struct error *err)
{
	char *rest;

	if (!text)
		return 0;
	*value = strtod(text, &rest);
	if (rest == text || !isfinite(*value) || *value < least)
		return fail(err, "usage", NULL, "--%s: '%.80s' is not a positive number such as 2.5", name,
			    text);
	if (*rest)
		say(&(struct option_row){ name }, text, FORMAT("%g", *value));
	return 0;
}

static void say_dropped(const char *dropped, const char *kept)
{
	output_warn("%s has no effect beside %s, as in perftest", dropped, kept);
}

void loose_drop_overridden(struct options *o)
{
	bool on_gpu = o->cuda_device != UNSET || o->gpu_bus_id || o->rocm_device != UNSET;

	if (o->sweep && o->endless) {
		o->sweep = false;
		say_dropped("--all", "--run_infinitely");
	}
	if (o->no_numa && o->numa_node != UNSET) {
		o->numa_node = UNSET;
		say_dropped("--numa_node", "--disable_numa");
	}
	if (o->gpu_bus_id && o->cuda_device != UNSET) {
		o->cuda_device = UNSET;
		say_dropped("--use_cuda", "--use_cuda_bus_id");
	}
	if (o->huge_pages && (on_gpu || o->settings.mmap_path)) {
		o->huge_pages = false;
		say_dropped("--use_hugepages", on_gpu ? "a GPU's memory" : "--mmap");
	}
}
