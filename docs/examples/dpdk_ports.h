/* A DPDK port for each line: port 0 is line A and port 1 is line B. */
#ifndef EXAMPLE_DPDK_PORTS_H
#define EXAMPLE_DPDK_PORTS_H

#include <rte_eal.h>
#include <rte_ethdev.h>

#include "report.h"

static void start_port(uint16_t port, struct rte_mempool *pool) {
    struct rte_eth_conf settings = {0};
    require(rte_eth_dev_configure(port, 1, 0, &settings) == 0 &&
                rte_eth_rx_queue_setup(port, 0, 1024, rte_socket_id(), NULL, pool) == 0 &&
                rte_eth_dev_start(port) == 0,
            "a port would not start");
    rte_eth_allmulticast_enable(port);
}

static void start_ports(void) {
    struct rte_mempool *pool = rte_pktmbuf_pool_create(
        "frames", 8191, 256, 0, RTE_MBUF_DEFAULT_BUF_SIZE, (int)rte_socket_id());
    require(pool != NULL, "no memory for frames");
    for (uint16_t port = 0; port < LINES; port++)
        start_port(port, pool);
}

static tw_feed_packet to_packet(const struct rte_mbuf *frame, uint8_t port, int64_t received_ns) {
    return (tw_feed_packet){.bytes = rte_pktmbuf_mtod(frame, void *),
                            .ts_recv = received_ns,
                            .length = rte_pktmbuf_data_len(frame),
                            .line = port};
}

#endif
