/* SPDX-License-Identifier: BSD-2-Clause */
/* The doctor's examination: each end checks its own host, and the client makes the rows. */
#include "measure/doctor.h"

#include "host/checkup.h"
#include "host/path.h"
#include "measure/path_check.h"
#include "result/result.h"
#include "util/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BOTH_ENDS = -1, MAX_CHECKS = 8 * MAX_PORTS };

/* On the heap, so that a thread that is abandoned keeps it. */
struct examination {
	const struct session *session;
	json_t *checks;
};

static int examine(void *subject, struct error *err)
{
	const struct examination *e = subject;

	return checkup_run(e->checks, &e->session->ours, &e->session->plan.settings, e->session->with_verbs,
			   err);
}

/* A new array, or NULL. */
static json_t *check_this_host(struct session *s, struct error *err)
{
	struct examination *e = malloc(sizeof *e);

	if (!e) {
		(void)fail_memory(err);
		return NULL;
	}
	json_t *checks = json_array();

	*e = (struct examination){ s, checks };
	int rc = supervise(&s->supervisor, &(struct task){ "check_host", e, .work = examine }, err);

	if (s->supervisor.abandoned)
		return NULL; // NOLINT(clang-analyzer-unix.Malloc)
	free(e);
	if (!rc)
		return checks;
	json_decref(checks);
	return NULL;
}

/* Takes only what belongs in a row, as printable text, since @check may be the peer's. */
static json_t *add_row(json_t *rows, const struct session *s, int end, const json_t *check)
{
	static const char *const texts[] = { "device", "message", "kind", "remedy" };
	json_t *row = row_new("doctor", json_object(), 0), *hosts = json_array();
	char step[32];

	for (int each = END_NEAR; each <= END_FAR; each++)
		if (end == BOTH_ENDS || end == each)
			json_array_append_new(hosts,
					      json_string(each == END_NEAR ? s->ours.host : s->theirs.host));
	json_object_update_new(row,
			       json_pack("{ss so so sb}", "step", TEXT_COPY(step, text_at(check, "step")),
					 "end", end == BOTH_ENDS ? json_null() : json_integer(end), "hosts",
					 hosts, "passed", !*text_at(check, "kind")));
	if (json_is_integer(json_object_get(check, "port")))
		json_object_set(row, "port", json_object_get(check, "port"));
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		if (*text_at(check, texts[i]))
			json_object_set_new(row, texts[i], text_to_json(text_at(check, texts[i])));
	json_array_append_new(rows, row);
	return row;
}

/* Whether @check is about @name, which is a device or DEVICE:PORT. */
static bool is_about(const json_t *check, const char *name)
{
	const char *device = text_at(check, "device"), *rest = name + strlen(device);
	char port[32];

	snprintf(port, sizeof port, ":%.0f", number_at(check, "port"));
	if (strncasecmp(name, device, strlen(device)) != 0)
		return false;
	return !*rest || (number_at(check, "port") ? strcmp(rest, port) == 0 : *rest == ':');
}

/* With a device named, the host's other devices are left out. */
static void add_host_rows(json_t *rows, const struct session *s, int end, json_t *checks)
{
	const char *name = end == END_NEAR ? s->plan.settings.device : s->plan.settings.peer_device;
	bool found = !name || !s->with_verbs;
	json_t *check;
	size_t i;

	json_array_foreach(checks, i, check) {
		bool of_device = name && *text_at(check, "device");

		if (i >= MAX_CHECKS || (of_device && !is_about(check, name)))
			continue;
		found |= of_device && (number_at(check, "port") || *text_at(check, "kind"));
		add_row(rows, s, end, check);
	}
	if (found)
		return;
	json_t *missing = json_array();

	check_record((struct check){ missing, "adapter" }, "no_device",
		     "leave the device out to see them all", "there is no device %.100s", name);
	add_row(rows, s, end, json_array_get(missing, 0));
	json_decref(missing);
}

int doctor_alone(const struct settings *settings, json_t *rows, bool *must_exit, struct error *err)
{
	struct session *s = session_new(settings->timeout_ns, err);

	if (!s)
		return -1;
	s->supervisor.attend = NULL; /* there is no channel */
	s->plan.settings = *settings;
	s->with_verbs = !device_provider(settings->device);
	json_t *checks = session_take_inventory(s, err) ? NULL : check_this_host(s, err);
	int rc = checks ? 0 : -1;

	if (checks)
		add_host_rows(rows, s, END_NEAR, checks);
	json_decref(checks);
	*must_exit = !session_free(s);
	return rc;
}

static json_t *add_pair_row(json_t *rows, const struct session *s, const char *step, const char *message,
			    const struct error *fault)
{
	json_t *check = json_pack("{ss so ss ss}", "step", step, "message", text_to_json(message), "kind",
				  fault ? fault->code : "", "remedy", fault ? fault->remedy : "");
	json_t *row = add_row(rows, s, BOTH_ENDS, check);

	json_decref(check);
	return row;
}

/* Whether a fault of the host at @end already says why it offers no port. */
static bool is_explained(json_t *rows, int end)
{
	static const char *const kinds[] = { "no_adapter", "no_driver", "no_device", "permissions",
					     "port_down",  "gid",	NULL };
	json_t *row;
	size_t i;

	json_array_foreach(rows, i, row)
		if (number_at(row, "end") == end && text_find(kinds, text_at(row, "kind")) >= 0)
			return true;
	return false;
}

/* Returns 1 if there is a path, 0 if not, or -1. */
static int seek_path(struct session *s, json_t *rows, struct error *err)
{
	struct error why = { 0 };
	struct path path;

	if (path_choose(&path, &s->ours, &s->theirs, &s->plan.settings, &why) == 0 && !path.fallback)
		return 1;
	if (error_is(&why, "usage"))
		return error_adopt(err, &why);
	if (!error_is(&why, "no_path") && is_explained(rows, why.end)) {
		json_t *row =
			add_pair_row(rows, s, "path", "no packets were sent, as there is no RDMA path", NULL);
		struct error skipped = { 0 };

		error_set(&skipped, "unsupported", NULL, "%s",
			  error_held(&why) ? why.message : "neither host has an RDMA adapter");
		row_spoil(row, &skipped);
		json_object_del(row, "passed");
	} else {
		add_pair_row(rows, s, "path", why.message, &why);
	}
	return 0;
}

static bool is_doctors(const struct plan *plan)
{
	return plan->trial_count && plan->trials[0].kind == TRIAL_DOCTOR;
}

void doctor_add_failures(const struct session *s, const struct path_search *search, const struct path *path,
			 json_t *rows)
{
	for (unsigned i = 0; is_doctors(&s->plan) && i < search->failure_count; i++) {
		const struct path_failure *failure = &search->failures[i];
		struct error fault = { 0 };

		if (port_is_same(failure->near, &path->near))
			continue;
		error_set(&fault, "no_path", "examine that pair with --device and --peer-device",
			  "%s does not reach %s: %s", port_name(failure->near).text,
			  port_name(failure->far).text, failure->reason);
		add_pair_row(rows, s, "path", fault.message, &fault);
	}
}

int doctor_examine(struct session *s, json_t *rows, struct error *err)
{
	if (!is_doctors(&s->plan))
		return 0;
	json_t *ours = check_this_host(s, err), *theirs = NULL;
	int has_path = -1;

	if (ours && !s->role.dials) {
		theirs = session_swap(s, "checked", json_pack("{sO}", "checks", ours), "check_host", err);
		has_path = theirs ? json_is_true(json_object_get(theirs, "path")) : -1;
	} else if (ours) {
		add_host_rows(rows, s, END_NEAR, ours);
		theirs = session_expect(s, "checked", "check_host", err);
		if (theirs)
			add_host_rows(rows, s, END_FAR, json_object_get(theirs, "checks"));
		has_path = theirs ? seek_path(s, rows, err) : -1;
		if (has_path >= 0)
			channel_send(&s->channel, "checked", json_pack("{sb}", "path", has_path));
	}
	json_decref(ours);
	json_decref(theirs);
	return has_path < 0 ? -1 : !has_path;
}

static void compare_mtus(json_t *rows, const struct session *s)
{
	const struct port *near = &s->node.rails->device.port, *far = &s->node.rails->device.peer;
	struct error fault = { 0 };

	if (near->link == LINK_IP)
		return;
	if (near->mtu == far->mtu) {
		char message[64];

		snprintf(message, sizeof message, "both ports have MTU %d", near->mtu);
		add_pair_row(rows, s, "mtu", message, NULL);
		return;
	}
	error_set(&fault, "mtu",
		  near->link == LINK_IB ? "set one MTU for both in the subnet manager"
					: "give both interfaces one MTU: ip link set NAME mtu 9000",
		  "the MTUs are unequal: %d on %s of %s, and %d on %s of %s", near->mtu, near->device,
		  s->ours.host, far->mtu, far->device, s->theirs.host);
	add_pair_row(rows, s, "mtu", fault.message, &fault);
}

static void add_leg_row(json_t *rows, const struct session *s, const struct leg *leg, enum packet packet,
			int from)
{
	char message[256];

	if (leg->fate == FATE_UNTRIED)
		return;
	snprintf(message, sizeof message, "a %s packet (%s) from %s to %s %s",
		 packet == PACKET_SMALL ? "small" : "full-size", show_bytes(leg->size_bytes).text,
		 probe_end_name(s, from), probe_end_name(s, !from),
		 leg->fate == FATE_ARRIVED ? "arrived" : "did not get through");
	json_object_update_new(add_pair_row(rows, s, "packet", message, NULL),
			       json_pack("{si si sb}", "size_bytes", leg->size_bytes, "sender", from,
					 "passed", leg->fate == FATE_ARRIVED));
}

int doctor_converse(struct session *s, const struct trial *trial, struct trial_results *results,
		    struct error *err)
{
	struct error verdict = { 0 };
	struct probe_result result;
	char message[512] = "packets pass both ways between ";

	(void)trial;
	int rc = probe_path(s, &result, err);

	if (!s->role.dials)
		return rc;
	compare_mtus(results->rows, s);
	for (enum packet packet = 0; packet < PACKET_KINDS; packet++)
		for (int from = END_NEAR; from <= END_FAR; from++)
			add_leg_row(results->rows, s, &result.legs[packet][from], packet, from);
	if (rc)
		return -1;
	port_describe(&s->node.rails->device.port, message, sizeof message);
	text_append(message, sizeof message, " and ");
	port_describe(&s->node.rails->device.peer, message, sizeof message);
	if (probe_judge(s, &result, &verdict))
		add_pair_row(results->rows, s, "path", verdict.message, &verdict);
	else
		add_pair_row(results->rows, s, "path", message, NULL);
	return 0;
}
