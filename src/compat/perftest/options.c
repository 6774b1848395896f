/* SPDX-License-Identifier: BSD-2-Clause */
/* The table of perftest's options. */
#include "compat/perftest/options.h"

const char *const connection_names[] = {
	[QP_RC] = "RC", [QP_UC] = "UC", [QP_UD] = "UD", [QP_XRC] = "XRC", [QP_SRD] = "SRD", NULL
};
const char *const atomic_type_names[] = { "FETCH_AND_ADD", "CMP_AND_SWAP", NULL };
static const char *const output_names[] = { "full", "bandwidth", "message_rate", "latency", NULL };
static const char *const link_words[] = { "auto", "IB", "Ethernet", NULL };
static const char *const rate_unit_names[] = { "g", "M", "p", NULL };
static const char *const limiter_names[] = { "auto", "SW", "HW", NULL };

#define YEAR (SECOND * 86400 * 366)

#define AT(field) .offset = offsetof(struct options, field)
#define FLAG(field) OPTION_FLAG, AT(field)
#define TEXT(field, name) OPTION_TEXT, AT(field), .value = (name)
#define WORD(field, names) OPTION_WORD, AT(field), .words = (names)
#define NUMBER(field, least, most) OPTION_NUMBER, AT(field), .min = (least), .max = (most), .value = "N"
#define TIME(field, least) OPTION_NUMBER, AT(field), UNIT_NS, (least), YEAR, .value = "SECONDS"
#define BYTES(field, least, most) OPTION_NUMBER, AT(field), UNIT_BYTES, (least), (most), .value = "BYTES"
#define NUMBERS(field, most) OPTION_NUMBERS, AT(field), .max = (most), .value = "LIST"

enum {
	ALL = ALL_TOOLS,
	BW = BW_TOOLS,
	LAT = LAT_TOOLS,
	MESSAGES = SEND_TOOLS | WRITE_TOOLS,
	SIZED = ALL_TOOLS & ~ATOMIC_TOOLS,
	CM_BY_C = RDMA_BW | RDMA_LAT,
};

/* clang-format off */
const struct flag flags[] = {
	{ { "ib-dev", TEXT(device, "NAME"), .help = "The RDMA device (the first)" }, 'd', ALL,
	  .group = "Device and control connection" },
	{ { "ib-port", NUMBER(ib_port, 1, 255), .help = "Its port (1)" }, 'i', ALL },
	{ { "port", NUMBER(port, 1, 65535), .preset = "18515", .help = "The server's TCP or rdma_cm port" }, 'p', ALL },
	{ { "gid-index", NUMBER(gid_index, 0, 255), .help = "The GID to send from; on InfiniBand it adds a global header" },
	  'x', ALL },
	{ { "ipv6", FLAG(ipv6_gid), .help = "Prefer a GID that is not an IPv4 address" }, 0, ALL },
	{ { "ipv6-addr", FLAG(ipv6_control), .help = "Reach the server over IPv6 only" }, 0, ALL },
	{ { "bind_source_ip", TEXT(source_ip, "ADDRESS"), .help = "The address to listen on, or to connect from" }, 0, ALL },
	{ { "rdma_cm", FLAG(cm_queues), .help = "Connect everything through rdma_cm" }, 'R', ALL },
	{ { "cma", FLAG(cm_queues), .help = "The same as -R" }, 'c', CM_BY_C },
	{ { "comm_rdma_cm", FLAG(cm_control), .help = "Only the control connection goes through rdma_cm" }, 'z', ALL },
	{ { "tos", NUMBER(tos, 0, 255), .help = "Type of service, with -R" }, 'T', ALL },
	{ { "retry_count", NUMBER(retry_count, 0, 255), .preset = "7",
	    .help = "Retransmissions before a queue pair gives up; more than 7 is 7" }, 0, ALL },
	{ { "force-link", WORD(forced_link, link_words), .help = "Take the port to have this link layer" }, 0, ALL },
	{ { "timeout", TIME(settings.timeout_ns, MILLISECOND), .preset = "10", .help = "The longest wait without progress" }, 0, ALL },
	{ { "help", FLAG(help), .help = "Print this list" }, 'h', ALL },
	{ { "version", FLAG(version), .help = "Print the version of perftest that this stands in for" }, 'V', ALL },

	{ { "size", BYTES(size_bytes, 1, MAX_MESSAGE_BYTES - 1), .help = "Message size, such as 8, 64k or 1M" }, 's', SIZED,
	  .idle = "8", .group = "Workload" },
	{ { "all", FLAG(sweep), .help = "Every power of two from 2 bytes to 8 MiB" }, 'a', SIZED },
	{ { "iters", NUMBER(count, 2, 100000000000000), .help = "Messages or exchanges per queue pair" }, 'n', ALL },
	{ { "duration", TIME(duration_ns, MILLISECOND), .help = "Run for this long, not for a count" }, 'D', ALL },
	{ { "margin", TIME(margin_ns, 0), .help = "Unmeasured time at each end of -D (a quarter, in whole seconds)" }, 'f', ALL },
	{ { "stamp_freq", NUMBER(stamp_every, 1, 1000000), .help = "One time stamp per N exchanges; also -f N without -D" },
	  0, LAT, .alias = "freq" },
	{ { "run_infinitely", FLAG(endless), .help = "Print a row every -D seconds (5) until interrupted" }, 0, BW },
	{ { "bidirectional", FLAG(bidir), .help = "Both ends send" }, 'b', BW },
	{ { "reversed", FLAG(reversed), .help = "The server plays the client's part in the traffic" }, 0, ALL },
	{ { "connection", WORD(qp_type, connection_names), .preset = "RC", .help = "Transport" }, 'c', ALL & ~CM_BY_C },
	{ { "qp", NUMBER(queues, 1, 16384), .preset = "1", .help = "Queue pairs" }, 'q', BW, .idle = "1" },
	{ { "atomic_type", WORD(atomic_type, atomic_type_names), .preset = "FETCH_AND_ADD", .help = "The operation" },
	  'A', ATOMIC_TOOLS },
	{ { "write_with_imm", FLAG(write_imm), .help = "Writes carry immediate data" }, 0, WRITE_TOOLS },
	{ { "unsolicited_write", FLAG(settings.unsolicited), .help = "On SRD, those take no receive" }, 0, WRITE_TOOLS & ~OLD_TOOLS },
	{ { "send_with_imm", FLAG(send_imm), .help = "Sends carry immediate data" }, 0, SEND_TOOLS },
	{ { "latency_gap", NUMBER(gap_us, 0, 3600000000), .preset = "0", .help = "Microseconds of untimed pause before each exchange" },
	  0, LAT, .idle = "0" },
	{ { "perform_warm_up", FLAG(warms_up), .help = "Fill each send queue once before measuring" }, 0, BW & ~SEND_BW, ALL },
	{ { "mcg", FLAG(multicast), .help = "Send UD datagrams to a multicast group (not on InfiniBand)" }, 'g', SEND_TOOLS },
	{ { "MGID", TEXT(mgid, "GID"), .help = "That group, as 16 byte values joined by colons" }, 'M', SEND_TOOLS, ALL },
	{ { "payload_file_path", TEXT(payload_path, "FILE"), .help = "Fill messages with the file's words: 0xaabbccdd,0x..." },
	  0, SIZED & ~(WRITE_LAT | RDMA_LAT), ALL },
	{ { "data_validation", FLAG(validates), .help = "Check the bytes that arrive; give a stock peer the same -t" }, 0, WRITE_BW | READ_BW },
	{ { "data_validation_debug", FLAG(validation_debug), .help = "With that, print how the buffer is divided" }, 0, WRITE_BW | READ_BW, ALL },

	{ { "tx-depth", NUMBER(tx_depth, 1, 15000), .help = "Messages in flight per queue pair" }, 't', BW, ALL,
	  .group = "Queues, posting and polling" },
	{ { "rx-depth", NUMBER(rx_depth, 1, 16384), .help = "Receives kept posted per queue pair, or in the shared queue (512)" },
	  'r', MESSAGES, .idle = "1" },
	{ { "cq-mod", NUMBER(cq_mod, 1, 1024), .help = "Messages per completion (100, or 1 above 8 KiB)" }, 'Q', BW, ALL },
	{ { "post_list", NUMBER(post_list, 1, 15000), .help = "Requests per post" }, 'l', BW, .idle = "1" },
	{ { "post", NUMBER(post_list, 1, 15000), .help = "The same as -l (the tx depth)" }, 'g', POSTLIST_BW },
	{ { "recv_post_list", NUMBER(recv_post_list, 1, 16384), .help = "Receives per post" }, 0, BW & MESSAGES, BW, "1" },
	{ { "inline_size", BYTES(inline_bytes, 0, 1024), .help = "Largest message to post inline, if the device can" },
	  'I', MESSAGES, .idle = "0" },
	{ { "outs", NUMBER(reads, 0, 65535), .help = "Outstanding reads or atomics (what both devices allow)" }, 'o', FETCH_TOOLS },
	{ { "use-srq", FLAG(settings.srq), .help = "Receive through a shared receive queue" }, 0, SEND_TOOLS },
	{ { "events", FLAG(settings.events), .help = "Sleep until a completion rather than spin" }, 'e', ALL },
	{ { "vector", NUMBER(vector, 0, 2048), .help = "The completion vector, with -e" }, 'X', ALL },
	{ { "cqe_poll", NUMBER(cqe_poll, 1, 65535), .help = "Most completions to take per poll" }, 0, BW, ALL },
	{ { "disable_dynamic_polling", FLAG(fixed_polling), .help = "Take at most 16 completions per poll" }, 0, BW, ALL },
	{ { "use_old_post_send", FLAG(old_post_send), .help = "Post with ibv_post_send, even if the device has ibv_wr_*" }, 0, ALL },
	{ { "no_lock", FLAG(no_lock), .help = "No effect: a thread domain is always used" }, 0, ALL },
	{ { "no_enhanced_reorder", FLAG(no_enhanced_reorder), .help = "No effect: it is never used" }, 0, ALL },

	{ { "mtu", BYTES(mtu, 256, 4096), .help = "Path MTU (the smaller of the two ports')" }, 'm', ALL, .group = "Path" },
	{ { "qp-timeout", NUMBER(settings.qp_timeout, 0, 31), .preset = "14", .help = "Retransmit after 4.096us x 2^N" }, 'u', ALL },
	{ { "sl", NUMBER(sl, 0, 15), .preset = "0", .help = "Service level" }, 'S', ALL },
	{ { "tclass", NUMBER(tclass, 0, 255), .preset = "0", .help = "Traffic class" }, 0, ALL },
	{ { "flow_label", NUMBERS(flow_labels, 0xfffff), .help = "Flow labels, dealt to the queue pairs in turn" }, 0, ALL },
	{ { "pkey_index", NUMBER(pkey_index, 0, 65535), .preset = "0", .help = "Place of the partition key in the port's table" },
	  0, ALL },
	{ { "dlid", NUMBER(dlid, 0, 65535), .preset = "0", .help = "Send to this LID, if not 0, and not to the peer's" }, 0, ALL },

	{ { "report_gbits", FLAG(gbits), .help = "Bandwidth in Gb/s, not MiB/s" }, 0, BW, ALL, .group = "Reporting" },
	{ { "noPeak", FLAG(no_peak), .help = "Print the peak as 0" }, 'N', BW },
	{ { "report-both", FLAG(report_both), .help = "With -b, also print each direction" }, 0, BW, ALL },
	{ { "report-cycles", FLAG(cycles), .help = "Times in clock ticks, not microseconds" }, 'C', ALL },
	{ { "report-histogram", FLAG(sorted), .help = "List the samples, or the times between completions, sorted" },
	  'H', ALL, .alias = "report-histogrm" },
	{ { "report-unsorted", FLAG(unsorted), .help = "List them in the order they came" }, 'U', ALL },
	{ { "output", WORD(output, output_names), .help = "Print only this figure" }, 0, ALL },
	{ { "out_json", FLAG(json), .help = "Also write the result to a file" }, 0, ALL },
	{ { "out_json_file", TEXT(json_path, "FILE"), .preset = "perftest_out.json", .help = "That file" }, 0, ALL },
	{ { "cpu_util", FLAG(cpu_util), .help = "With -D, a column for this process's share of one CPU" }, 0, ALL },
	{ { "CPU-freq", FLAG(cpu_freq), .help = "Never warn of CPU speed, which is always so" }, 'F', ALL },
	{ { "report-counters", TEXT(counters, "LIST"), .help = "Print the change in these counters, such as counters/port_xmit_data" },
	  'W', ALL },
	{ { "limit_bw", TEXT(limit_bw_text, "X"), .help = "Exit 1 if an average is below this, in the table's unit" }, 'w', BW, ALL },
	{ { "limit_msgrate", TEXT(limit_msgrate_text, "X"), .help = "Exit 1 if a message rate is below this many Mpps" }, 'y', BW, ALL },

	{ { "rate_limit", TEXT(rate_limit_text, "X"), .help = "Send no faster than this" }, 0, BW, ALL, .group = "Rate limit" },
	{ { "rate_units", WORD(rate_unit, rate_unit_names), .preset = "g", .help = "In Gb/s, MiB/s or messages a second" }, 0, BW, ALL },
	{ { "rate_limit_type", WORD(limiter, limiter_names), .help = "By pacing, or by the path's static rate (that, on InfiniBand)" },
	  0, BW, ALL },
	{ { "burst_size", NUMBER(burst, 0, INT32_MAX), .help = "Messages per paced burst (the tx depth; at most 1 ms of them)" }, 0, BW, ALL },

	{ { "mr_per_qp", FLAG(settings.mr_per_qp), .help = "Register each queue pair's memory apart" }, 0, ALL, .group = "Memory and placement" },
	{ { "use_hugepages", FLAG(huge_pages), .help = "Buffers in huge pages" }, 0, ALL },
	{ { "mmap", TEXT(settings.mmap_path, "FILE"), .help = "Buffers in a shared mapping of this file" }, 0, ALL },
	{ { "mmap-offset", BYTES(settings.mmap_offset, 0, INT64_MAX), .preset = "0", .help = "From this place in it" }, 0, ALL },
	{ { "disable_pcie_relaxed", FLAG(settings.strict_ordering), .help = "Register without relaxed ordering" }, 0, ALL },
	{ { "odp", FLAG(settings.odp), .help = "Register for on-demand paging" }, 0, ALL },
	{ { "use-null-mr", FLAG(settings.null_mr), .help = "Use a null memory region, which discards the data" },
	  0, (WRITE_TOOLS & BW) | READ_BW | READ_LAT },
	{ { "use_cuda", NUMBER(cuda_device, 0, MAX_GPUS - 1), .help = "Buffers on this CUDA device" }, 0, ALL },
	{ { "use_cuda_bus_id", TEXT(gpu_bus_id, "ADDRESS"), .help = "Buffers on the CUDA device at this PCI address" }, 0, ALL },
	{ { "use_cuda_dmabuf", FLAG(cuda_dmabuf), .help = "Register them as a dma-buf, never through a peer-memory module" }, 0, ALL },
	{ { "use_cuda_pcie_mapping", FLAG(settings.pcie_mapping), .help = "Map that dma-buf through the GPU's PCIe BAR" }, 0, ALL },
	{ { "use_data_direct", FLAG(settings.data_direct), .help = "Register that dma-buf for mlx5's direct path to the GPU" }, 0, ALL },
	{ { "cuda_mem_type", NUMBER(cuda_memory, 0, CUDA_MALLOC), .help = "0 is the device's memory; with --odp, 1 is managed and 4 the host's" }, 0, ALL },
	{ { "use_rocm", NUMBER(rocm_device, 0, MAX_GPUS - 1), .help = "Buffers on this ROCm device" }, 0, ALL },
	{ { "use_rocm_dmabuf", FLAG(rocm_dmabuf), .help = "Register them as a dma-buf, never through a peer-memory module" }, 0, ALL },
	{ { "pin_cores", NUMBERS(cores, 1023), .help = "Run on these CPUs, such as 0-3,8" }, 0, ALL },
	{ { "numa_node", NUMBER(numa_node, 0, 1023), .help = "Run and allocate on this NUMA node (the adapter's)" }, 0, ALL },
	{ { "disable_numa", FLAG(no_numa), .help = "Do not prefer the adapter's node" }, 0, ALL },
	{ { "wait_destroy", TIME(wait_destroy_ns, 0), .preset = "0", .help = "Keep the QPs this long after the test" }, 0, ALL },
	{ { 0 } },
};

const struct refused_options refused_options[] = {
	{ "dont_xchg_versions connectionless ", "running without the opening exchange" },
	{ "dualport/O report-per-port ", "two ports in one process" },
	{ "inline_recv use_ooo congest_type log_dci_streams log_active_dci_streams ",
	  "one vendor's queue features" },
	{ "aes_xts encrypt_on_tx sig_before aes_block_size data_enc_keys_number kek_path credentials_path "
	  "data_enc_key_app_path sig_offload ", "encryption and signature offload" },
	{ "use_ib_dm_dmabuf ph tph_mem cpu_id ", "adapter memory and PCIe hints" },
	{ "gpu_touch ", "running a kernel on the GPU" },
	{ "use_musa use_musa_bus_id use_musa_dmabuf use_musa_pcie_mapping use_neuron "
	  "use_neuron_dmabuf use_hl use_mlu use_mlu_dmabuf use_opencl opencl_platform_id ", "other kinds of accelerator memory" },
	{ "client/P server/Z source_mac/B dest_mac/E source_ip/j dest_ip/J source_port/k dest_port/K local_mac "
	  "remote_mac local_ip remote_ip local_port remote_port tcp raw_ipv6 ethertype/Y vlan_en vlan_pcp mac_fwd/v "
	  "flows flows_burst reply_every promiscuous sniffer raw_mcast use_rss hop_limit/L typical_pkt_size ",
	  "raw Ethernet" },
	{ 0 },
};

const struct refused_value refused_values[] = {
	{ "connection", "DC", "one vendor's transport" },
	{ "connection", "RawEth", "raw Ethernet" },
	{ "rate_limit_type", "PP", "raw Ethernet" },
	{ "cuda_mem_type", "2", "host memory that CUDA allocates" },
	{ "cuda_mem_type", "3", "host memory that CUDA registers" },
	{ 0 },
};
/* clang-format on */
