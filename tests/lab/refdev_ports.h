/* The ports of refdev.c, each a device of its own: their rates, and the limits that some of them share. */
#pragma once

enum { MAX_PORTS = 64 };

/* It carries one message at a time. Times are in ticks. */
struct link {
	_Alignas(128) _Atomic uint64_t free_at;
	double ticks_per_byte;
};

struct port {
	struct ibv_device device;
	uint8_t speed_code;
	double gbps, shared_gbps;
	uint64_t extra_latency;
	struct link link, limit;
	struct port *shares_with; /* the port whose limit it takes part in, or NULL */
};

static struct port ports[MAX_PORTS];
static int port_count;
static bool link_per_port; /* and not per thread */

/* Item @index of the list in the variable @name. The last stands for all that follow. */
static double listed(const char *name, int index, double otherwise)
{
	const char *text = getenv(name);

	for (; text && index && strchr(text, ','); index--)
		text = strchr(text, ',') + 1;
	return text ? atof(text) : otherwise;
}

/* The active_speed of the slowest four-lane link that has at least @gbps. */
static uint8_t speed_code(double gbps)
{
	static const double rates[] = { 8, 16, 32, 40, 54.56, 100, 200, 400 };
	int bit = 0;

	while (bit < 7 && rates[bit] < gbps)
		bit++;
	return 1 << bit;
}

/* REFDEV_SHARED is PORT+PORT...:GBPS, with commas between the groups. */
static void read_shared_limits(void)
{
	char *text = getenv("REFDEV_SHARED");

	while (text && *text) {
		struct port *first = &ports[strtoul(text, NULL, 10) % MAX_PORTS];

		do
			ports[strtoul(text, &text, 10) % MAX_PORTS].shares_with = first;
		while (*text && *text++ == '+');
		first->shared_gbps = strtod(text, &text);
		text += *text != '\0';
	}
}

__attribute__((constructor)) static void make_ports(void)
{
	double fastest = 0;

	link_per_port = getenv("REFDEV_PORTS");
	port_count = listed("REFDEV_PORTS", 0, 1);
	port_count = port_count < MAX_PORTS ? port_count : MAX_PORTS;
	for (int i = 0; i < port_count; i++) {
		ports[i].gbps = listed("REFDEV_GBPS", i, 0);
		fastest = ports[i].gbps > fastest ? ports[i].gbps : fastest;
	}
	for (int i = 0; i < port_count; i++) {
		struct ibv_device *device = &ports[i].device;

		device->node_type = IBV_NODE_CA;
		snprintf(device->name, sizeof device->name, "refdev%d", i);
		snprintf(device->dev_name, sizeof device->dev_name, "uverbs%d", i);
		ports[i].speed_code =
			speed_code(listed("REFDEV_LINE_GBPS", i, link_per_port && fastest ? fastest : 400));
	}
	read_shared_limits();
}

static struct port *port_of(const struct ibv_context *context)
{
	return (struct port *)context->device;
}

static void time_ports(double ticks_per_ns)
{
	for (struct port *port = ports; port < ports + port_count; port++) {
		port->extra_latency = listed("REFDEV_EXTRA_NS", port - ports, 0) * ticks_per_ns;
		port->link.ticks_per_byte = port->gbps ? 8 / port->gbps * ticks_per_ns : 0;
		port->limit.ticks_per_byte = port->shared_gbps ? 8 / port->shared_gbps * ticks_per_ns : 0;
	}
}

/* Queues a message on @link, and returns when it will have been sent. */
static uint64_t link_send(struct link *link, uint64_t now, uint32_t length)
{
	uint64_t before = link->free_at, after;

	do
		after = (before > now ? before : now) + (uint64_t)(length * link->ticks_per_byte + 0.5);
	while (!atomic_compare_exchange_weak(&link->free_at, &before, after));
	return after;
}

static uint64_t port_send(struct port *port, uint64_t now, uint32_t length)
{
	uint64_t own = link_send(&port->link, now, length);
	uint64_t shared = port->shares_with ? link_send(&port->shares_with->limit, now, length) : 0;

	return (own > shared ? own : shared) + port->extra_latency;
}
