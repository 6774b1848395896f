/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads an adapter's board ID and firmware from sysfs, and its serial number from its vital product data. */
#include "host/identity.h"

#include "host/adapters.h"
#include "host/sysfs.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

/* The data is a name and then a list of fields. The name, the list and each field have a header. */
enum { VPD_HEADER_BYTES = 3, VPD_TAG_NAME = 0x82, VPD_TAG_READ_ONLY = 0x90 };

/* Returns the length of the part at @offset, or -1 unless it has @tag. */
static int vpd_part_bytes(int fd, off_t offset, uint8_t tag)
{
	uint8_t header[VPD_HEADER_BYTES];

	if (pread(fd, header, sizeof header, offset) != sizeof header || header[0] != tag)
		return -1;
	return header[1] | header[2] << 8;
}

/* The adapter's firmware answers four bytes at a time, so only headers are read on the way. */
static void vpd_find_serial(int fd, char serial[UINT8_MAX + 1])
{
	int name_bytes = vpd_part_bytes(fd, 0, VPD_TAG_NAME);
	off_t at = VPD_HEADER_BYTES + name_bytes + VPD_HEADER_BYTES;
	off_t end = at + (name_bytes < 0 ? 0 : vpd_part_bytes(fd, at - VPD_HEADER_BYTES, VPD_TAG_READ_ONLY));
	uint8_t header[VPD_HEADER_BYTES];

	while (at < end && pread(fd, header, sizeof header, at) == sizeof header) {
		at += VPD_HEADER_BYTES;
		if (memcmp(header, "SN", 2) == 0) {
			if (pread(fd, serial, header[2], at) != header[2])
				*serial = '\0';
			return;
		}
		at += header[2];
	}
}

static void read_serial(const char *folder, struct adapter_identity *identity)
{
	char serial[UINT8_MAX + 1] = "";
	int fd = open(SYSFS_PATH("%s/vpd", folder), O_RDONLY | O_CLOEXEC);

	if (fd >= 0) {
		vpd_find_serial(fd, serial);
		close(fd);
	}
	if (!*serial) /* Slingshot's */
		sysfs_text(serial, sizeof serial, "%s/fru/serial_number", folder);
	TEXT_COPY(identity->serial, text_strip(serial, ""));
}

static void read_attribute(const struct port *port, const char *name, char *text, size_t room)
{
	char line[128];

	sysfs_text(line, sizeof line, "class/infiniband/%s/%s", adapter_name(port), name);
	text_copy(text, room, text_strip(line, ""));
}

struct adapter_identity adapter_identify(const struct port *port)
{
	struct adapter_identity identity = { "" };

	if (port_is_interface(port))
		return identity;
	adapter_pci(port, identity.pci);
	read_attribute(port, "board_id", identity.board_id, sizeof identity.board_id);
	read_attribute(port, "fw_ver", identity.firmware, sizeof identity.firmware);
	read_attribute(port, "node_guid", identity.node_guid, sizeof identity.node_guid);
	return identity;
}

void adapter_read_serial(const struct port *port, struct adapter_identity *identity)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static struct known_serial {
		char adapter[sizeof port->device], serial[sizeof identity->serial];
	} known[MAX_PORTS];
	struct known_serial *entry = known;
	char folder[FORMAT_BYTES];

	if (port_is_interface(port))
		return;
	pthread_mutex_lock(&lock);
	/* The last entry is used again once all are taken. */
	while (entry < known + MAX_PORTS - 1 && *entry->adapter &&
	       strcmp(entry->adapter, adapter_name(port)) != 0)
		entry++;
	if (strcmp(entry->adapter, adapter_name(port)) == 0) {
		TEXT_COPY(identity->serial, entry->serial);
	} else {
		read_serial(adapter_folder(port, folder), identity);
		TEXT_COPY(entry->adapter, adapter_name(port));
		TEXT_COPY(entry->serial, identity->serial);
	}
	pthread_mutex_unlock(&lock);
}
