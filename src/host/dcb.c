/* SPDX-License-Identifier: BSD-2-Clause */
/* Asks the kernel for an interface's DCB settings. */
#include "host/dcb.h"

#include <linux/dcbnl.h>
#include <linux/rtnetlink.h>
#include <netlink/attr.h>
#include <netlink/msg.h>
#include <netlink/netlink.h>
#include <stdlib.h>

static struct nlattr *find_nested(const struct nlattr *outer, int type)
{
	return outer ? nla_find(nla_data(outer), nla_len(outer), type) : NULL;
}

/* A driver trusts DSCP as long as its table maps one to a priority. */
static bool maps_dscp(const struct nlattr *table)
{
	struct nlattr *entry;
	int rest;

	nla_for_each_nested(entry, table, rest)
	{
		const struct dcb_app *app = nla_data(entry);

		if (nla_len(entry) >= (int)sizeof *app && app->selector == IEEE_8021QAZ_APP_SEL_DSCP)
			return true;
	}
	return false;
}

static bool read_answer(struct nlmsghdr *answer, struct dcb *dcb)
{
	if (answer->nlmsg_type != RTM_GETDCB)
		return false;
	const struct nlattr *ieee = nlmsg_find_attr(answer, sizeof(struct dcbmsg), DCB_ATTR_IEEE);
	const struct nlattr *pfc = find_nested(ieee, DCB_ATTR_IEEE_PFC);
	const struct nlattr *table = find_nested(ieee, DCB_ATTR_IEEE_APP_TABLE);

	if (!pfc || nla_len(pfc) <= (int)offsetof(struct ieee_pfc, pfc_en))
		return false;
	dcb->pfc = ((const uint8_t *)nla_data(pfc))[offsetof(struct ieee_pfc, pfc_en)];
	dcb->trusts_dscp = table && maps_dscp(table);
	return true;
}

static bool ask(struct nl_sock *socket, const char *interface)
{
	struct dcbmsg header = { .dcb_family = AF_UNSPEC, .cmd = DCB_CMD_IEEE_GET };
	struct nl_msg *request = nlmsg_alloc_simple(RTM_GETDCB, 0);
	bool sent = request && nlmsg_append(request, &header, sizeof header, NLMSG_ALIGNTO) == 0 &&
		    nla_put_string(request, DCB_ATTR_IFNAME, interface) == 0 &&
		    nl_send_auto(socket, request) >= 0;

	nlmsg_free(request);
	return sent;
}

bool dcb_read(const char *interface, struct dcb *dcb)
{
	struct nl_sock *socket = nl_socket_alloc();
	struct sockaddr_nl from;
	unsigned char *answer = NULL;
	int bytes = 0;

	if (socket && nl_connect(socket, NETLINK_ROUTE) == 0 && ask(socket, interface))
		bytes = nl_recv(socket, &from, &answer, NULL);
	bool read = bytes > 0 && nlmsg_ok((struct nlmsghdr *)answer, bytes) &&
		    read_answer((struct nlmsghdr *)answer, dcb);

	free(answer);
	nl_socket_free(socket);
	return read;
}
