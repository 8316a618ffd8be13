/* The loader: several handlers' rows go in, and each partition's numbered packets come out.
 *
 * It has no I/O and allocates nothing. One thread at a time drives it; any may read its counters.
 *
 *   loader.c      turns rows to messages
 *   placing.c     gives each symbol its id and its partition
 *   partitions.c  the layout, and what goes out: packets, clocks and replies */
#ifndef TW_PLANT_LOADER_H
#define TW_PLANT_LOADER_H

#include "base/counter.h"
#include "base/names.h"
#include "relay/sender.h"
#include "tickweave/handler.h"
#include "venues/relay/wire.h"

#define TW_MOST_PARTITIONS 256
#define TW_LEAST_KEPT_MESSAGES 4096
#define TW_LONGEST_PREFIX 8

typedef struct tw_loader_config {
    uint32_t source_count, partition_count;
    uint32_t max_symbols; /* here, and in each handler */
    uint32_t packet_size, kept_messages;
    bool sends_quotes;
    int64_t stale_after_ns;
} tw_loader_config;

/* A packet is written where `room` says, which holds `packet_size` bytes, and is then sent. */
typedef struct tw_loader_sink {
    uint8_t *(*room)(void *context, uint32_t partition);
    void (*send)(void *context, size_t length);
    void (*complain)(void *context, uint32_t source, const char *cause);
    void *context;
} tw_loader_sink;

typedef struct tw_top {
    int64_t bid_price, bid_size, ask_price, ask_size;
    int64_t is_stale;
} tw_top;

/* One exchange's channel. */
typedef struct tw_loader_source {
    const tw_handler *handler; /* null if its owner gives it rows directly */
    bool keeps_up;             /* with no handler, its owner sets this */
    uint8_t code;              /* a message's `source` */
    char prefix[TW_LONGEST_PREFIX + 1];
    uint32_t *ids_after; /* by the handler's symbol: what tw_loader_admit said, or 0 if new */
    tw_top *tops;        /* likewise: the last quote sent */
    bool has_open_gap;
    tw_gap_reason gap_reason;
    /* Event time counts once two packets have reached it. */
    int64_t latest_ns, event_ns, event_seen_ns, gap_start_ns;
    int64_t kept_up_ns;
    tw_counter trades, quotes, gaps, refused;
} tw_loader_source;

typedef struct tw_partition {
    tw_sender *sender;
    uint64_t sources; /* a bit for each that feeds it */
    bool is_reserved; /* for symbols that are placed in it by name */
    uint64_t unsent, next;
    /* A symbol is defined again in each epoch, for those who join late. */
    uint32_t epoch;
    uint64_t epoch_ends_at;
    tw_counter messages, packets, resent;
} tw_partition;

typedef struct tw_plant_symbol {
    double display_factor;
    uint32_t partition, defined_in;
} tw_plant_symbol;

typedef struct tw_loader {
    tw_loader_config config;
    tw_loader_sink sink;
    tw_loader_source *sources;
    tw_partition *partitions;
    tw_names names;
    tw_plant_symbol *symbols;
    uint64_t ticks;
} tw_loader;

/* 0 if a setting is out of range. The memory must be zeros. */
size_t tw_loader_size(const tw_loader_config *config);

/* Each partition's session is `run`, of eight characters, and its index in two hex digits. */
tw_loader *tw_loader_init(void *memory, const tw_loader_config *config, const tw_loader_sink *sink,
                          const char *run);
void tw_loader_set_source(tw_loader *loader, uint32_t index, const tw_handler *handler,
                          const char *protocol, const char *prefix);

/* Symbols not placed so are spread by a hash over their source's unreserved partitions. */
tw_status tw_loader_place(tw_loader *loader, tw_name name, uint32_t partition);

/* For a handler's `rows` callback. */
void tw_loader_take(tw_loader *loader, uint32_t source, const tw_row *rows, size_t count);

/* ---- A source with no handler numbers its own symbols, and names each before it is used ---- */

/* Returns false if it will not be relayed. */
bool tw_loader_name_symbol(tw_loader *loader, uint32_t source, uint32_t symbol, tw_name name);

/* These are of one symbol. A trade, or a gap in every symbol, goes to tw_loader_take. */
void tw_loader_tell_gap(tw_loader *loader, uint32_t source, const tw_row *gap);
void tw_loader_tell_doubt(tw_loader *loader, uint32_t source, const tw_row *row, bool is_doubted);

/* ---- Sending ---- */

/* Sends all that is waiting. Call it after each round of reading. */
void tw_loader_flush(tw_loader *loader, int64_t now_ns);

/* Gives each partition a clock message. Call it ten times a second, before flushing. */
void tw_loader_tick(tw_loader *loader, int64_t now_ns);
void tw_loader_end(tw_loader *loader, int64_t now_ns);

/* Gives `replies` the packets that answer a re-request, and returns how many: 0 for a bad one. */
uint32_t tw_loader_answer(tw_loader *loader, const uint8_t *request, size_t length,
                          const tw_loader_sink *replies);

/* ---- Between the loader's own files ---- */

#define TW_NOT_RELAYED UINT32_MAX
#define TW_NAME_CLASHES (UINT32_C(1) << 30)

/* The id + 1 of the symbol that a source calls `own`, or TW_NOT_RELAYED. If that name is in a
 * partition that the source does not feed, TW_NAME_CLASHES is added. */
uint32_t tw_loader_admit(tw_loader *loader, uint32_t source, tw_name own);

void tw_loader_add(tw_loader *loader, uint32_t partition, const tw_relay_message *message,
                   size_t length);

/* The channel's event time, carried on by the clock while it is quiet; or TW_NULL. */
static inline int64_t tw_source_time(const tw_loader_source *source, int64_t now_ns) {
    return source->event_ns ? source->event_ns + tw_later(now_ns - source->event_seen_ns, 0)
                            : TW_NULL;
}

#endif
