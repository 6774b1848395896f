/* SPDX-License-Identifier: BSD-2-Clause */
/* Choosing a path from made-up tables of the kinds that real hosts have. */
#include "unit.h"

#include "host/path.h"
#include "util/text.h"

static struct inventory near, far;
static struct settings settings;
static struct path path;
static struct error err;

static struct port *add(struct inventory *host, const char *device, enum link_type link, const char *address)
{
	struct port *port = inventory_add(host, &(struct port){ 0 });

	*port = (struct port){ .link = link,
			       .number = 1,
			       .mtu = 4096,
			       .gid_index = (int)host->port_count - 1,
			       .state = "active" };
	TEXT_COPY(port->device, device);
	TEXT_COPY(port->interface, device);
	ip_parse(address, &port->address);
	port->gid = port->address;
	port->prefix_bits = ip_is_v4(&port->address) ? 120 : 64;
	return port;
}

static void add_roce(struct inventory *host, const char *device, const char *address)
{
	add(host, device, LINK_ROCE_V1, address);
	add(host, device, LINK_ROCE_V2, address);
}

static int reset(__attribute__((unused)) void **state)
{
	near = (struct inventory){ .host = "a", .machine = "a" };
	far = (struct inventory){ .host = "b", .machine = "b" };
	ip_parse("192.0.2.1", &near.control);
	ip_parse("192.0.2.2", &far.control);
	add(&near, "eth0", LINK_IP, "192.0.2.1");
	add(&far, "eth0", LINK_IP, "192.0.2.2");
	settings_preset(&settings);
	return 0;
}

static int choose(void)
{
	err = (struct error){ 0 };
	return path_choose(&path, &near, &far, &settings, &err);
}

static void assert_path(const char *from, const char *to)
{
	assert_int_equal(choose(), 0);
	assert_string_equal(ip_show(&path.near.address).text, from);
	assert_string_equal(ip_show(&path.far.address).text, to);
}

TEST(an_ipv6_only_fabric_gets_routable_v2_gids)
{
	add_roce(&near, "r0", "fe80::1");
	add_roce(&near, "r0", "2001:db8:1::1");
	add_roce(&far, "r0", "fe80::2");
	add_roce(&far, "r0", "198.51.100.2");
	add_roce(&far, "r0", "2001:db8:2::2");
	assert_path("2001:db8:1::1", "2001:db8:2::2");
	assert_true(path.near.link == LINK_ROCE_V2 && path.far.gid_index == 6);
}

TEST(the_port_that_was_dialled_wins_unless_this_end_names_another_rail)
{
	add_roce(&near, "r0", "198.51.100.1");
	add_roce(&near, "r1", "192.0.2.1");
	add_roce(&far, "r0", "192.0.2.2");
	add_roce(&far, "r1", "198.51.100.2");
	assert_path("192.0.2.1", "192.0.2.2");
	settings.device = "R0:1";
	assert_path("198.51.100.1", "198.51.100.2");
	settings.device = NULL;
	settings.interface = "r0";
	assert_path("198.51.100.1", "198.51.100.2");
}

TEST(infiniband_needs_an_address_only_for_rdma_cm_and_sm_lid_names_no_subnet)
{
	add(&near, "ib0", LINK_IB, "")->sm_lid = 1;
	add(&far, "ib0", LINK_IB, "")->sm_lid = 2;
	add(&far, "ib1", LINK_IB, "")->sm_lid = 1;
	assert_path("", "");
	assert_string_equal(path.far.device, "ib0");
	settings.cm = true;
	assert_int_equal(choose(), -1);
	assert_contains(err.message, "no IP address");
}

TEST(only_two_hosts_without_adapters_fall_back)
{
	assert_path("192.0.2.1", "192.0.2.2");
	assert_true(path.fallback && strcmp(path.far.device, "fi:tcp") == 0);
	TEXT_COPY(add(&near, "r0", LINK_ROCE_V2, "192.0.2.1")->state, "down");
	assert_true(choose() && error_is(&err, "port_down") && err.end == END_NEAR);
	TEXT_COPY(near.ports[1].state, "active");
	assert_true(choose() && error_is(&err, "no_device") && err.end == END_FAR);
	TEXT_COPY(far.driverless, "r9 has no verbs driver");
	assert_true(choose() && error_is(&err, "no_driver"));
	add(&far, "ib0", LINK_IB, "");
	assert_true(choose() && error_is(&err, "no_path"));
}

TEST(an_adapter_without_verbs_gets_its_own_provider)
{
	TEXT_COPY(near.provider, "efa");
	TEXT_COPY(far.provider, "efa");
	assert_true(!choose() && !path.fallback && strcmp(path.near.device, "fi:efa") == 0);
}

static void add_at_both(const char *device, double gbps)
{
	add(&near, device, LINK_IB, "")->gbps = gbps;
	add(&far, device, LINK_IB, "")->gbps = gbps;
}

TEST(a_named_port_faces_its_namesake_even_if_that_is_slow)
{
	add_at_both("ib0", 400);
	add_at_both("ib1", 400);
	far.ports[1].gbps = 200;
	assert_true(!choose() && strcmp(path.near.device, "ib1") == 0 && strcmp(path.far.device, "ib1") == 0);
	settings.device = "ib0";
	assert_true(!choose() && strcmp(path.far.device, "ib0") == 0);
}

TEST(routed_rails_with_other_names_pair_by_their_blocks_of_addresses)
{
	add(&near, "r0", LINK_ROCE_V2, "198.18.0.1")->prefix_bits = 127;
	add(&near, "r1", LINK_ROCE_V2, "198.18.1.1")->prefix_bits = 127;
	add(&far, "x0", LINK_ROCE_V2, "198.18.0.3")->prefix_bits = 127;
	add(&far, "x1", LINK_ROCE_V2, "198.18.1.3")->prefix_bits = 127;
	assert_path("198.18.0.1", "198.18.0.3");
	settings.device = "r1";
	assert_path("198.18.1.1", "198.18.1.3");
}

TEST(a_fabric_that_is_cut_off_leaves_probes_for_the_next_kind)
{
	struct path_search search = { &near, &far, &settings };
	char name[] = "ib0";

	add_at_both("management", 100);
	for (; name[2] < '8'; name[2]++)
		add_at_both(name, 400);
	for (name[2] = '0'; name[2] < '8'; name[2]++) {
		assert_int_equal(path_search_next(&search, &path, &err), 0);
		assert_string_equal(path.near.device, name);
		assert_string_equal(path.far.device, name);
		assert_true(path_search_has_other(&search, &path));
		path_search_fail(&search, &path, -1, "dropped");
	}
	assert_int_equal(path_search_next(&search, &path, &err), 0);
	assert_string_equal(path.near.device, "management");
}

/* The server allows its own subnets by default, and one of no bits would hold every address. */
static void an_address_without_a_netmask_is_a_subnet_of_one(UNUSED void **state)
{
	struct sockaddr_in netmask = { AF_INET, .sin_addr = { htonl(0xffffff00) } };

	assert_int_equal(ip_prefix_bits((struct sockaddr *)&netmask), 96 + 24);
	assert_int_equal(ip_prefix_bits(NULL), 128);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(an_ipv6_only_fabric_gets_routable_v2_gids, reset),
		cmocka_unit_test_setup(the_port_that_was_dialled_wins_unless_this_end_names_another_rail,
				       reset),
		cmocka_unit_test_setup(
			infiniband_needs_an_address_only_for_rdma_cm_and_sm_lid_names_no_subnet, reset),
		cmocka_unit_test_setup(only_two_hosts_without_adapters_fall_back, reset),
		cmocka_unit_test_setup(an_adapter_without_verbs_gets_its_own_provider, reset),
		cmocka_unit_test_setup(a_named_port_faces_its_namesake_even_if_that_is_slow, reset),
		cmocka_unit_test_setup(routed_rails_with_other_names_pair_by_their_blocks_of_addresses,
				       reset),
		cmocka_unit_test_setup(a_fabric_that_is_cut_off_leaves_probes_for_the_next_kind, reset),
		cmocka_unit_test(an_address_without_a_netmask_is_a_subnet_of_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
