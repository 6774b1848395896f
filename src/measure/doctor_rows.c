/* SPDX-License-Identifier: BSD-2-Clause */
/* Makes rows of the doctor's checks, and holds each host to what was required of it. */
#include "measure/doctor_rows.h"

#include "host/path.h"
#include "host/rail_list.h"
#include "result/result.h"
#include "util/json.h"

#include <string.h>

/* In a row, and in the message to the client. */
static const struct field check_fields[] = {
	FIELD(struct check, step),
	FIELD(struct check, device, .empty = EMPTY_OMITTED),
	FIELD(struct check, port, .empty = EMPTY_OMITTED),
	FIELD_AS("message", struct check, outcome.message, .empty = EMPTY_OMITTED),
	FIELD_AS("kind", struct check, outcome.code, .empty = EMPTY_OMITTED),
	FIELD_AS("remedy", struct check, outcome.remedy, .empty = EMPTY_OMITTED),
	FIELD_AS("pci", struct check, identity.pci, .empty = EMPTY_OMITTED),
	FIELD_AS("board_id", struct check, identity.board_id, .empty = EMPTY_OMITTED),
	FIELD_AS("serial", struct check, identity.serial, .empty = EMPTY_OMITTED),
	FIELD_AS("firmware", struct check, identity.firmware, .empty = EMPTY_OMITTED),
	FIELD_AS("node_guid", struct check, identity.node_guid, .empty = EMPTY_OMITTED),
	{ 0 },
};

/* The first release takes any kind in "checks" for a fault, so those with no verdict travel apart. */
json_t *checks_to_json(const struct checks *checks)
{
	json_t *judged = json_array(), *others = json_array();

	for_each_check(check, checks)
		json_array_append_new(check_has_verdict(check) ? judged : others,
				      fields_to_json(json_object(), check_fields, check));
	return json_pack("{so so}", "checks", judged, "no_verdict", others);
}

static void read_checks(struct checks *checks, const json_t *list)
{
	for (size_t i = 0; i < json_array_size(list) && checks->count < MAX_CHECKS; i++)
		fields_from_json(&checks->items[checks->count++], check_fields, json_array_get(list, i));
}

void checks_from_json(struct checks *checks, const json_t *message)
{
	const json_t *others = json_object_get(message, "no_verdict");

	checks->count = 0;
	read_checks(checks, json_object_get(message, "checks"));
	read_checks(checks, others);
	if (!others)
		check_cannot(&checks_add(checks, "release", "", 0)->outcome, "upgrade rdmameter there",
			     "its rdmameter is too old to check ACS, the IOMMU, counters, QoS and firmware, "
			     "or to probe every rail");
}

json_t *doctor_add_row(json_t *rows, const struct session *s, int end, const struct check *check)
{
	json_t *row = fields_to_json(row_new("doctor", json_object(), 0), check_fields, check);

	object_add(row, "{so s[s* s*]}", "end", end == BOTH_ENDS ? json_null() : json_integer(end), "hosts",
		   end == END_FAR ? NULL : s->ours.host, end == END_NEAR ? NULL : s->theirs.host);
	if (check_has_verdict(check)) {
		json_object_set_new(row, "passed", json_boolean(!check_is_fault(check)));
	} else {
		json_object_del(row, "kind");
		json_object_set_new(row, check->outcome.code, json_true());
	}
	if (flag_at(row, "not_checked"))
		object_add(row, "{ss ss}", "status", "unsupported", "reason", check->outcome.message);
	json_array_append_new(rows, row);
	return row;
}

/* Whether @check is about @name, which is a device, DEVICE:PORT or fi:PROVIDER. */
static bool is_about(const struct check *check, const char *name)
{
	size_t length = strlen(name);

	/* One adapter's check of a provider stands for the others'. */
	if (strcmp(check->step, "provider") == 0)
		length = strcspn(name, "/");
	if (strncasecmp(name, check->device, length) == 0 && check->device[length] == '/')
		return true;
	if (strncasecmp(name, check->device, strlen(check->device)) != 0)
		return false;
	const char *rest = name + strlen(check->device);

	return !*rest || (check->port ? strcmp(rest, FORMAT(":%d", check->port)) == 0 : *rest == ':');
}

/* Says nothing if nothing is required. */
static void check_required(const struct inventory *host, const struct settings *settings,
			   struct error *outcome)
{
	unsigned required = (unsigned)given_or(settings->required_adapters, 0);
	double gbps = settings->required_gbps;
	struct rail_list list;

	if (!required && !gbps)
		return;
	rail_list_find(&list, host);
	double rail_gbps = list.count ? list.rails[0]->gbps : 0;
	char *text = FORMAT("there %s %u rail%s", list.count == 1 ? "is" : "are", list.count,
			    list.count == 1 ? "" : "s");

	if (rail_gbps)
		text_append(text, FORMAT_BYTES, " at %g Gb/s", rail_gbps);
	if (list.count < required)
		error_set(outcome, "adapter_count",
			  "look for the others in 'rdmameter adapters --list' and 'lspci'",
			  "%s, and %u %s required", text, required, required == 1 ? "is" : "are");
	else if (gbps && list.count && !rail_gbps)
		check_cannot(outcome, NULL, "the rails' line rate is unknown");
	else if (rail_gbps < gbps)
		error_set(outcome, "adapter_rate", "check the cables, and the speed of the switches' ports",
			  "%s, and %g Gb/s is required", text, gbps);
	else
		check_pass(outcome, "%s, as required", text);
}

static bool is_skipped(const struct settings *settings, const struct check *check)
{
	for (unsigned i = 0; i < settings->skipped_checks.count; i++)
		if (strcmp(check->step, skippable_checks[settings->skipped_checks.item[i]]) == 0)
			return true;
	return false;
}

static const struct port *left_out_port(const struct rail_list *list, const struct check *check)
{
	for (unsigned i = 0; i < list->left_out_count; i++)
		if (strcmp(list->left_out[i]->device, check->device) == 0 &&
		    list->left_out[i]->number == check->port)
			return list->left_out[i];
	return NULL;
}

/* Why a port that has the fault @outcome can be done without; or NULL. */
static const char *reason_to_leave_out(const struct error *outcome)
{
	if (error_is(outcome, "port_down"))
		return "not active";
	if (error_is(outcome, "gid"))
		return "no rail, and has no address";
	return error_is(outcome, "rate") ? "slower than the rails" : NULL;
}

/*
 * A port that is no rail may be down, slower or without an address, if the host has all the rails that are
 * required, or several that are unlike it. A slower card of the rails' model may be on another network.
 */
static void weigh_left_out(const struct session *s, int end, struct check *check, bool has_its_rails)
{
	const struct inventory *host = end == END_NEAR ? &s->ours : &s->theirs;
	const struct inventory *other = end == END_NEAR ? &s->theirs : &s->ours;
	const struct error fault = check->outcome;
	const char *reason = reason_to_leave_out(&fault);
	struct rail_list list;

	if (!reason)
		return;
	rail_list_find(&list, host);
	const struct port *port = left_out_port(&list, check);

	if (!port)
		return;
	if (has_its_rails || (list.count > 1 && rail_list_classify(&list, port, host) == LEFT_OUT_OTHER)) {
		check->outcome = (struct error){ 0 };
		check_leave_out(&check->outcome, "%s", reason);
	} else if (error_is(&fault, "rate") && s->plan.settings.required_adapters == UNSET &&
		   !rail_list_has_counterpart(other, port)) {
		check->outcome = (struct error){ 0 };
		check_cannot(&check->outcome, "say how many rails there are with --require-adapters",
			     FORMAT("%s; it is a rail that came up slow, or is on another network",
				    fault.message));
	}
}

/* With a device named, the host's other devices are left out. */
void doctor_add_host_rows(json_t *rows, const struct session *s, int end, const struct checks *checks)
{
	const struct settings *settings = &s->plan.settings;
	const char *name = end == END_NEAR ? settings->device : settings->peer_device;
	struct check required = { "required" }, missing = { "adapter" };

	if (!s->with_verbs && !name)
		name = settings->device ?: settings->peer_device;
	bool found = !name || !s->with_verbs;

	check_required(end == END_NEAR ? &s->ours : &s->theirs, settings, &required.outcome);
	bool has_its_rails = settings->required_adapters != UNSET && !error_held(&required.outcome);

	for_each_check(check, checks) {
		bool of_device = name && *check->device;

		if (of_device && !is_about(check, name))
			continue;
		found |= of_device && (check->port || check_is_fault(check));
		struct check weighed = *check;

		if (!name)
			weigh_left_out(s, end, &weighed, has_its_rails);
		if (!is_skipped(settings, check))
			doctor_add_row(rows, s, end, &weighed);
	}
	if (*required.outcome.message)
		doctor_add_row(rows, s, end, &required);
	if (found)
		return;
	error_set(&missing.outcome, "no_device", "leave the device out to see them all",
		  "there is no device %.100s", name);
	doctor_add_row(rows, s, end, &missing);
}

static void add_finding(json_t *result, const json_t *row)
{
	json_t *details = json_pack("{sO}", "hosts", json_object_get(row, "hosts"));
	struct error what = { 0 };

	error_set(&what, text_at(row, "kind"), text_at(row, "remedy"), "%s", text_at(row, "message"));
	if (*text_at(row, "device"))
		object_add(details, "{s[s]}", "devices", text_at(row, "device"));
	result_add_finding(result, &what, details);
}

/* Each step and reason is given once for each end, however many ports it is true of. */
static void add_not_checked(json_t *result, const json_t *row, json_t *given)
{
	const char *step = text_at(row, "step"), *remedy = text_at(row, "remedy");
	const char *host = json_string_value(json_array_get(json_object_get(row, "hosts"), 0));
	char *message = FORMAT("%s was not checked on %s: %s", step, host, text_at(row, "message"));
	struct error what = { .end = (int)integer_at(row, "end") };

	if (json_object_get(given, message))
		return;
	json_object_set_new_nocheck(given, message, json_true());
	error_set(&what, "not_checked", *remedy ? remedy : "check it by hand", "%s", message);
	if (text_find(skippable_checks, step) >= 0)
		text_append(what.remedy, sizeof what.remedy, ", or give --skip %s", step);
	result_not_judged(result, &what);
}

void doctor_judge(json_t *result)
{
	json_auto_t *given = json_object();
	json_t *row;
	size_t i;

	json_array_foreach(json_object_get(result, "results"), i, row) {
		if (*text_at(row, "kind"))
			add_finding(result, row);
		if (flag_at(row, "not_checked"))
			add_not_checked(result, row, given);
	}
}
