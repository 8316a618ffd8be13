/* A DPDK lcore for each line. Whichever brings a number first uses it, at once.
 *
 *   dpdk --lcores '(0,1)@(0-1)' --no-huge --no-pci -m 256 --vdev net_pcap0,rx_pcap=a.pcap \
 *        --vdev net_pcap1,rx_pcap=b.pcap -- PROTOCOL DESTINATION_A DESTINATION_B
 *
 * Port 0 is line A and port 1 is line B. It ends when both have been quiet for a second. */
#include <rte_malloc.h>

#include "dpdk_ports.h"

typedef struct line {
    _Alignas(RTE_CACHE_LINE_SIZE) tw_feed *feed;
    uint8_t port;
    uint64_t used, sum;
} line;

static void judge(line *line, struct rte_mbuf **frames, uint16_t count, int64_t received_ns) {
    tw_feed_packet packets[BURST];
    tw_feed_verdict verdicts[ROOM];
    for (uint16_t index = 0; index < count; index++)
        packets[index] = to_packet(frames[index], line->port, received_ns);
    int used = tw_feed_burst(line->feed, TW_FEED_ETHERNET, packets, count, verdicts, ROOM, NULL);
    for (const tw_feed_verdict *verdict = verdicts; used-- > 0; verdict++) {
        /* A strategy would decode `count` messages at `message_offset` in frames[verdict->index].
         */
        line->used += verdict->count;
        line->sum += verdict->count ? verdict->first : 0;
    }
}

static int receive(void *context) {
    line *line = context;
    for (int64_t last_ns = now_ns(), time_ns = last_ns; time_ns - last_ns < 1000000000;) {
        struct rte_mbuf *frames[BURST];
        time_ns = now_ns();
        uint16_t count = rte_eth_rx_burst(line->port, 0, frames, BURST);
        if (count == 0)
            continue;
        judge(line, frames, count, time_ns);
        rte_pktmbuf_free_bulk(frames, count);
        last_ns = now_ns();
    }
    return 0;
}

int main(int count, char **arguments) {
    int taken = rte_eal_init(count, arguments);
    require(taken >= 0 && count - taken == 4,
            "give EAL options, --, a protocol and two destinations");
    require(rte_eth_dev_count_avail() == LINES && rte_lcore_count() == LINES,
            "give two ports and two lcores");
    tw_feed_channel channel = channel_from(arguments + taken + 1);
    tw_feed_config config = {.channels = &channel, .channel_count = 1, .window = 65536};

    /* DPDK's heap is in huge pages, on this core's NUMA node. */
    tw_feed *feed;
    size_t size = tw_feed_size(&config);
    tw_status status = tw_feed_init(
        rte_malloc_socket("feed", size, TW_ALIGNMENT, (int)rte_socket_id()), size, &config, &feed);
    require(status == TW_OK, tw_status_text(status));

    line lines[LINES] = {{.feed = feed, .port = 0}, {.feed = feed, .port = 1}};
    start_ports();
    rte_eal_remote_launch(receive, &lines[1], rte_get_next_lcore(-1, 1, 0));
    receive(&lines[0]);
    rte_eal_mp_wait_lcore();
    report(feed, lines[0].used + lines[1].used, lines[0].sum + lines[1].sum);
    return rte_eal_cleanup();
}
