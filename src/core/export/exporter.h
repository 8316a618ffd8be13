/* Takes a playback's rows, and gives the records of a file in Databento's schemas, before their
 * prices are scaled and their instruments numbered. One thread at a time.
 *
 * A reader of such a file takes a newly flagged book to mean a loss on the whole channel, and then
 * trusts a book again only once it has been restated. So the exporter keeps track of what a reader
 * believes, and restates the books that are whole.
 *
 *   exporter.c  follows rows, events and gaps
 *   orders.c    writes changes of orders, and snapshots
 *   levels.c    writes the top levels after each event
 *   records.c   appends records, and notes what a reader makes of their flags */
#ifndef TW_EXPORT_EXPORTER_H
#define TW_EXPORT_EXPORTER_H

#include "handler/playback.h"

#define TW_EXPORT_LAST 128
#define TW_EXPORT_SNAPSHOT 32
#define TW_EXPORT_BAD_BOOK 4

/* These actions are no records, but amend records that were given before. */
#define TW_EXPORT_ENDS_EVENT 'e' /* the record whose number is `seq` is the last of its event */
#define TW_EXPORT_CANCELS 'c'    /* the trade that has this `trade_id` */
#define TW_EXPORT_CORRECTS 'm'
/* It doubts the books from `ts_event` on, the trades from then to the time `price`, and whatever
 * has a number from `seq` to `order_id`, since the time of such a record may be wrong too. */
#define TW_EXPORT_DOUBTS 'd'

/* `action` and `side` are Databento's letters. Records are numbered from 1. */
typedef struct tw_exported {
    int64_t ts_event, ts_recv, ts_proc, price, size;
    uint64_t seq, order_id, trade_id;
    double display_factor; /* 0 if it is not known */
    uint32_t symbol, instrument_id;
    uint16_t channel;
    uint8_t action, side, flags, depth;
} tw_exported;

/* What the file has said of one book so far. */
typedef struct tw_exported_book {
    struct tw_exported_book *next_open;
    uint32_t index; /* among the replica's books */
    uint32_t symbol, own_symbol, instrument_id;
    double display_factor;
    uint16_t channel;
    bool is_listed;   /* the fields above describe a book that exists */
    bool has_rows;    /* a row has changed it */
    bool has_begun;   /* a reader has been told its contents */
    bool is_open;     /* it is in the list of those whose event has not ended */
    bool was_flagged; /* its last record that tells had TW_EXPORT_BAD_BOOK */
    bool has_orders;
    /* Numbers of records, or 0: its last, its last that still needs TW_EXPORT_LAST, and the last
     * from which a reader trusts it. */
    uint64_t last_record, unended_record, trusted_from;
    tw_row cause; /* the latest row of its event */
    /* The bids and then the asks, `depth` of each. An empty level has a size of 0. */
    tw_book_level levels[];
} tw_exported_book;

typedef struct tw_exported_channel {
    tw_vector books; /* of pointers, by the replica's index; some are null */
    tw_exported_book *open;
    uint32_t epochs[TW_VIEWS], indirect_doubts, session; /* the replica's, at the last check */
    bool has_message, has_started, needs_check, may_have_whole_books;
    bool owes_flag; /* there has been a loss that no record shows yet */
    int64_t late_until_ns, doubted_until_ns, last_trade_ns; /* or TW_NULL */
    uint64_t last_loss; /* the number of the last record from which a reader infers a loss */
    tw_row latest;      /* its last message */
} tw_exported_channel;

typedef struct tw_exporter {
    tw_playback *playback;
    tw_allocator allocator;
    bool writes_orders;
    uint32_t depth; /* of the levels in each record, or 0. With neither, only trades are written */

    /* The owner takes these, and then calls tw_exporter_drain. Each record has 2 * depth levels. */
    tw_vector records, levels;
    bool lacks_memory;
    int64_t first_ns; /* the later of the first message's two times, or TW_NULL */
    int64_t late_ns;  /* the time that the input is known to begin after, or TW_NULL */
    uint64_t gap_counts[TW_GAP_UNWRITTEN + 1], unusable_trades;

    tw_vector channels, snapshot;
    uint64_t drained;
    tw_exported spare; /* takes the writes for which there is no memory */
} tw_exporter;

/* Call it for each of the playback's channels, in order. */
void tw_exporter_add_channel(tw_exporter *exporter);

/* Returns what the playback needs, or TW_NEEDS_NOTHING once there are `enough` records or
 * `lacks_memory` is set. */
tw_playback_need tw_exporter_run(tw_exporter *exporter, size_t enough);

void tw_exporter_finish(tw_exporter *exporter);
void tw_exporter_drain(tw_exporter *exporter);
void tw_exporter_destroy(tw_exporter *exporter);

#endif
