/* The loader's role on a reactor: sends its packets on every path, and serves re-requests. Its
 * owner opens and closes the sockets, none of which may block. Linux only. */
#ifndef TW_IO_LOADING_H
#define TW_IO_LOADING_H

#include "outbox.h"
#include "plant/loader.h"
#include "reactor.h"

#define TW_MOST_NETWORKS 64

/* IPv4 is mapped into IPv6. */
typedef struct tw_network {
    uint8_t address[16], mask[16];
} tw_network;

typedef struct tw_loading {
    tw_loader *loader;
    tw_reactor *reactor; /* or null; then `complaint` has the last reason to refuse a symbol */
    char complaint[TW_DETAIL_SIZE];
    tw_paths paths[TW_MOST_PARTITIONS];
    uint32_t server_count, network_count;
    int servers[TW_MOST_PARTITIONS];
    tw_network allowed[TW_MOST_NETWORKS];
    int64_t reply_interval_ns; /* for one address, over any tenth of a second */
    tw_counter forbidden, throttled, bad_requests;
    struct tw_loading_room *room;
} tw_loading;

/* 0 if a setting is out of range. The memory must be zeros. */
size_t tw_loading_size(const tw_loader_config *config);
tw_loading *tw_loading_init(void *memory, const tw_loader_config *config, tw_reactor *reactor,
                            const char *run);

/* A reactor takes its turns, and any other owner must. The arguments are those of a tw_role's. */
void tw_loading_turn(void *loading, int64_t now_ns, bool is_tick, bool is_called);

/* Once the reactor has stopped. */
void tw_loading_end(tw_loading *loading, int64_t now_ns);

#endif
