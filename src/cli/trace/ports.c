/* SPDX-License-Identifier: BSD-2-Clause */
/* The counters of this host's ports, over a trace. */
#include "cli/trace/ports.h"

#include "host/counters.h"
#include "host/sysfs.h"
#include "report/job/sums.h"
#include "result/warnings.h"

#define LEAST_HIDDEN_BYTES (64.0 * MIB)
#define HIDDEN_FACTOR 10
#define HEADER_BYTES 128
#define MOST_ACK_SHARE 0.25 /* of what a port receives */

static struct port port_at(const char *device, int number)
{
	struct port port = { .number = number };

	TEXT_COPY(port.device, device);
	sysfs_text(port.interface, sizeof port.interface, "class/infiniband/%s/ports/%d/gid_attrs/ndevs/0",
		   device, number);
	return port;
}

static void read_device(json_t *ports, const char *device)
{
	for_each_in_sysfs(number, FORMAT("class/infiniband/%s/ports/*", device)) {
		struct port port = port_at(device, (int)strtol(number.name, NULL, 10));
		char state[32];

		sysfs_text(state, sizeof state, "class/infiniband/%s/ports/%d/state", device, port.number);
		if (strstr(state, "ACTIVE"))
			json_array_append_new(ports,
					      json_pack("{ss si so}", "device", port.device, "port",
							port.number, "counters", counters_read(&port)));
	}
}

json_t *ports_read(void)
{
	json_t *ports = json_array();

	for_each_in_sysfs(device, "class/infiniband/*")
		read_device(ports, device.name);
	return ports;
}

void ports_add_rises(json_t *rows, const json_t *before)
{
	for_each_json(entry, before) {
		struct port port = port_at(text_at(entry, "device"), (int)integer_at(entry, "port"));
		json_t *row = sum_row(rows, label_of("%s:%d", port.device, port.number).text, "adapter");

		object_add(row, "{ss si s{}}", "device", port.device, "port", port.number, "counters");
		counters_add_rises(json_object_get(row, "counters"), &port,
				   json_object_get(entry, "counters"));
	}
}

/* InfiniBand counts words of four bytes. */
static double port_bytes(const json_t *counters, const char *in_words, const char *in_bytes)
{
	return MAX(4 * number_at(counters, in_words), number_at(counters, in_bytes));
}

/* Only what left the port is judged, since a program does not see the writes that arrive. */
static void warn_of_unseen_bytes(const struct recording *recording, const json_t *row, json_t *result)
{
	const json_t *counters = json_object_get(row, "counters");
	double sent = port_bytes(counters, "port_xmit_data", "tx_bytes");
	double received = port_bytes(counters, "port_rcv_data", "rx_bytes");
	double seen = number_at(row, "bytes") +
		      HEADER_BYTES * (number_at(row, "operations") + number_at(row, "received"));
	double explained =
		HIDDEN_FACTOR * seen * MAX(recording->place.local_ranks, 1) + MOST_ACK_SHARE * received;

	if (sent > explained + LEAST_HIDDEN_BYTES)
		result_warn_of(result, "hidden_data_path",
			       "unless peers read from it or other programs share the port, its posts bypass "
			       "verbs: set "
			       "UCX_TLS=rc_verbs,ud_verbs,sm,self for UCX, NCCL_GIN_ENABLE=0 for NCCL, or "
			       "NVSHMEM_IB_ENABLE_IBGDA=0 for NVSHMEM",
			       "%s:%.0f of %s sent %s, and the command was seen to post %s",
			       text_at(row, "device"), number_at(row, "port"), recording->host,
			       show_amount(sent).text, show_amount(number_at(row, "bytes")).text);
}

void ports_warn(const struct recording *recording, const json_t *row, json_t *result)
{
	/* What happens on a port that the command does not use is not its concern. */
	if (!number_at(row, "queue_pairs") && !number_at(row, "received"))
		return;
	warnings_of_port(
		result, json_object_get(row, "counters"),
		FORMAT("%s:%.0f of %s", text_at(row, "device"), number_at(row, "port"), recording->host));
	warn_of_unseen_bytes(recording, row, result);
}
