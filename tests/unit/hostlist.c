/* SPDX-License-Identifier: BSD-2-Clause */
/* Slurm's lists of hosts, and files of them. */
#include "util/hostlist.h"

#include "unit.h"
#include "util/text.h"

#include <sys/mman.h>
#include <unistd.h>

static void assert_opens_as(const char *text, const char *expected)
{
	struct hostlist list;
	char names[256] = "";

	assert_int_equal(hostlist_open(&list, text, &(struct error){ 0 }), 0);
	for (size_t i = 0; i < list.count; i++)
		text_append(names, sizeof names, "%s%s", i ? " " : "", list.names[i]);
	assert_string_equal(names, expected);
	hostlist_close(&list);
}

TEST(lists_expand)
{
	assert_opens_as("node[08-10],gpu7", "node08 node09 node10 gpu7");
	assert_opens_as("r[1-2]n[9-10, 3]-ib", "r1n9-ib r1n10-ib r1n3-ib r2n9-ib r2n10-ib r2n3-ib");
	assert_opens_as(" b, a b,,192.0.2.[1-2]\n", "b a 192.0.2.1 192.0.2.2");
}

TEST(files_are_read_as_people_save_them)
{
	static const char text[] = "\xef\xbb\xbfn1 slots=8\r\n# rack [2\r\n\r\nn[2-3] # new\r\nn4:8\r\nn1";
	int fd = memfd_create("hosts", 0);

	assert_int_equal(write(fd, text, strlen(text)), strlen(text));
	assert_opens_as(FORMAT("/proc/self/fd/%d", fd), "n1 n2 n3 n4");
	close(fd);
}

TEST(bad_lists_are_refused_with_the_cause)
{
	const char *const cases[][2] = {
		{ "n[1-4", "closing bracket" },
		{ "n[4-1]", "LOW-HIGH" },
		{ "n[]", "LOW-HIGH" },
		{ "n[1,]", "LOW-HIGH" },
		{ "n[[1]]", "LOW-HIGH" },
		{ "-v", "not a host's name" },
		{ "a;b", "not a host's name" },
		{ ",", "names no host" },
		{ "./absent", "cannot read" },
		{ "/dev/zero", "too large" },
		{ FORMAT("%0300d", 1), "too long" },
		{ "r[1-999999]n[1-999999999999]", "at most 131072" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct hostlist list;
		struct error err = { 0 };

		assert_int_equal(hostlist_open(&list, cases[i][0], &err), -1);
		assert_contains(err.message, cases[i][1]);
	}
}

TEST(names_compress)
{
	const char *const names[] = {
		"n10", "n9", "login", "g09", "n2", "g10", "n9", "n", "x7", "g011", "n1a"
	};
	char *text = hostlist_compress(names, ARRAY_SIZE(names));

	assert_string_equal(text, "g[09-10,011],login,n,n[2,9-10],n1a,x7");
	free(text);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lists_expand),
		cmocka_unit_test(files_are_read_as_people_save_them),
		cmocka_unit_test(bad_lists_are_refused_with_the_cause),
		cmocka_unit_test(names_compress),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
