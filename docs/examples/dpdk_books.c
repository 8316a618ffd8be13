/* One DPDK lcore polls a port for each line, and gets the top of each book.
 *
 *   python books.py feed.toml dpdk_books -l 1 --no-huge --no-pci -m 256 \
 *       --vdev net_pcap0,rx_pcap=a.pcap --vdev net_pcap1,rx_pcap=b.pcap */
#include "books.h"

#include "dpdk_ports.h"

static void keep_books(tw_capture *capture, const tw_top_sink *sink, int count, char **words) {
    require(rte_eal_init(count, words) >= 0 && rte_eth_dev_count_avail() == LINES,
            "give EAL options with two ports");
    start_ports();
    puts("listening");
    /* Both lines go in one burst, so that it is empty only when neither has a frame waiting. */
    for (int status = TW_OK; status >= 0;) {
        struct rte_mbuf *frames[LINES * BURST];
        tw_feed_packet packets[LINES * BURST];
        unsigned total = 0;
        int64_t received_ns = now_ns();
        for (uint8_t port = 0; port < LINES; port++) {
            unsigned end = total + rte_eth_rx_burst(port, 0, frames + total, BURST);
            for (; total < end; total++)
                packets[total] = to_packet(frames[total], port, received_ns);
        }
        status = tw_capture_burst(capture, TW_FEED_ETHERNET, packets, total, sink);
        rte_pktmbuf_free_bulk(frames, total);
    }
    rte_eal_cleanup();
}

PyMODINIT_FUNC PyInit_dpdk_books(void) {
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "dpdk_books", .m_methods = methods};
    return PyModuleDef_Init(&module);
}
