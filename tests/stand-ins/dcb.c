/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Answers libnl's request for an interface's DCB settings in the kernel's format. $DCB_NAME holds the PFC
 * bits of the interface NAME, and "dscp" if it trusts that. The kernel itself answers for any other.
 */
#include <dlfcn.h>
#include <linux/dcbnl.h>
#include <linux/rtnetlink.h>
#include <netlink/attr.h>
#include <netlink/msg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NEXT(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))
#define EXPORT __attribute__((visibility("default")))

static _Thread_local const char *asked;

EXPORT int nl_send_auto(struct nl_sock *sk, struct nl_msg *msg)
{
	struct nlmsghdr *request = nlmsg_hdr(msg);
	char name[64];

	asked = NULL;
	if (request->nlmsg_type == RTM_GETDCB &&
	    ((struct dcbmsg *)nlmsg_data(request))->cmd == DCB_CMD_IEEE_GET) {
		snprintf(name, sizeof name, "DCB_%s",
			 nla_get_string(nlmsg_find_attr(request, sizeof(struct dcbmsg), DCB_ATTR_IFNAME)));
		asked = getenv(name);
	}
	return asked ? 0 : NEXT(nl_send_auto)(sk, msg);
}

EXPORT int nl_recv(struct nl_sock *sk, struct sockaddr_nl *nla, unsigned char **buf, struct ucred **creds)
{
	if (!asked)
		return NEXT(nl_recv)(sk, nla, buf, creds);
	struct nl_msg *answer = nlmsg_alloc_simple(RTM_GETDCB, 0);
	struct ieee_pfc pfc = { .pfc_cap = 8, .pfc_en = (uint8_t)strtoul(asked, NULL, 0) };
	struct dcb_app app = { strstr(asked, "dscp") ? IEEE_8021QAZ_APP_SEL_DSCP
						     : IEEE_8021QAZ_APP_SEL_ETHERTYPE,
			       3, 26 };

	nlmsg_append(answer, &(struct dcbmsg){ .cmd = DCB_CMD_IEEE_GET }, sizeof(struct dcbmsg),
		     NLMSG_ALIGNTO);
	struct nlattr *ieee = nla_nest_start(answer, DCB_ATTR_IEEE);

	nla_put(answer, DCB_ATTR_IEEE_PFC, sizeof pfc, &pfc);
	struct nlattr *table = nla_nest_start(answer, DCB_ATTR_IEEE_APP_TABLE);

	nla_put(answer, DCB_ATTR_IEEE_APP, sizeof app, &app);
	nla_nest_end(answer, table);
	nla_nest_end(answer, ieee);
	unsigned bytes = nlmsg_hdr(answer)->nlmsg_len;

	*buf = memcpy(malloc(bytes), nlmsg_hdr(answer), bytes);
	nlmsg_free(answer);
	asked = NULL;
	return (int)bytes;
}
