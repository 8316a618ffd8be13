/* A replica: one channel's books, rebuilt from its rows one at a time. A handler's own books are as
 * new as its last packet; a replica's are in step with the row that a reader has in hand.
 *
 * Inside it is a handler with no engine, so it judges which books are whole by the handler's own
 * rules. Its rows come from a live handler, with that one's notes, or from a file. It keeps symbols
 * of its own, so it must be told the name behind each index that the rows use. One thread at a
 * time.
 *
 *   replica_setup.c    layout and names
 *   replica.c          applies rows, and tells how far a book can be trusted
 *   replica_copying.c  copies a handler's books, after rows have been dropped */
#ifndef TW_HANDLER_REPLICA_H
#define TW_HANDLER_REPLICA_H

#include "decode/notes.h"
#include "venues/venue.h"

/* The depth in a definition from a store that did not record it. */
#define TW_UNRECORDED_DEPTH UINT8_MAX

typedef struct tw_replica_config {
    /* Null for a vendor's rows. There, a row that clears a book makes it whole, and a row with the
     * flag STALE makes it stale. */
    const tw_venue *venue;
    tw_book_kind books;
    uint32_t origins; /* as in the handler's settings */
    uint32_t max_orders, max_symbols;
    uint32_t most_indexes;     /* the rows' symbols are below this */
    const tw_names *selection; /* the symbols that are wanted, or null for all */
    tw_allocator allocator;
    /* Optional: is told when an update does not fit its book. */
    void (*event)(void *context, const tw_handler_event *event);
    void *context;
} tw_replica_config;

/* What is known of an index in the rows. All zeros is one whose name has not been given. */
typedef struct tw_row_symbol {
    uint32_t own_after : 30; /* the replica's own index + 1, or 0 if it keeps no book for it */
    uint32_t is_known : 1, is_selected : 1;
} tw_row_symbol;

typedef struct tw_replica {
    tw_replica_config config;
    tw_handler *handler;
    tw_books *books; /* the handler's */
    tw_row_symbol *symbols;
    uint32_t symbol_count; /* none from here on is known */
    uint32_t session, previous_session;
    /* A conflict of a session that may be still to come. */
    uint32_t doubted_session;
    uint64_t doubted_later_through;
    /* Of the last record that the reader was given. `has_position` is false until there is one. */
    bool has_position;
    uint64_t seq;
    uint32_t seq_index;
    uint64_t applied_seq, doubted_through, numbers;
    uint64_t unfinished_seq; /* more rows of this number may come; UINT64_MAX after a snapshot */
    /* The event in progress. `event` counts them. */
    uint64_t event;
    int64_t event_ns;
    bool is_in_last_message;
    bool owes_loss; /* something was left out, which matters only if more rows follow */
    /* After dropped rows, a book is trusted only once it has been copied in this round. */
    bool owes_copy, has_begun_copy;
    uint32_t copy_round, next_to_copy;
} tw_replica;

/* The memory must be zeros. Most of it is never touched. */
size_t tw_replica_size(const tw_replica_config *config);
tw_replica *tw_replica_init(void *memory, const tw_replica_config *config);
void tw_replica_destroy(tw_replica *replica);

TW_INLINE bool tw_replica_needs_name(const tw_replica *replica, const tw_row *row) {
    return row->symbol < replica->config.most_indexes && !replica->symbols[row->symbol].is_known &&
           (replica->config.books != TW_NO_BOOKS || replica->config.selection);
}

void tw_replica_name(tw_replica *replica, uint32_t symbol, tw_name name);

/* Call it when the rows' indexes start to mean other symbols. */
void tw_replica_forget_names(tw_replica *replica);

/* Applies a row or a note, and adds the flags that the books give it. Returns whether the row may
 * concern a selected symbol. `*changed` becomes the book that it may have changed, or null. */
bool tw_replica_apply(tw_replica *replica, tw_row *row, const tw_kept_book **changed);

/* Whether the book of a row that has been applied is selected, by its symbol or its instrument. */
bool tw_replica_selects_book(const tw_replica *replica, const tw_row *row);

/* Leaves a row out. Its book becomes stale if a later row of it is applied. */
void tw_replica_skip(tw_replica *replica, const tw_row *row);

/* Call it when no row is waiting. A live handler gives all of a number's rows together. */
TW_INLINE void tw_replica_note_pause(tw_replica *replica) {
    replica->unfinished_seq += replica->unfinished_seq == replica->applied_seq;
}

/* Whether this row shows that the event in progress has ended. A row that has the flag
 * LAST_IN_EVENT ends it sooner, for its own book. */
TW_INLINE bool tw_replica_begins_event(const tw_replica *replica, const tw_row *row) {
    return row->ts_event != replica->event_ns ||
           (replica->is_in_last_message && row->seq != replica->applied_seq);
}

/* `book` may be null, for a symbol that has none. The levels and orders of a book are read from
 * `replica->handler`, by the book's `symbol`. */
tw_book_state tw_replica_book_state(const tw_replica *replica, const tw_kept_book *book);

bool tw_replica_has_whole_books(const tw_replica *replica);

/* Copies some of the books that are owed, in a short time. Every row that the handler has given
 * must have been applied. Returns false if it can do no more for now. */
bool tw_replica_copy_some(tw_replica *replica, const tw_handler *source);

/* ---- Between the replica's own files ---- */

/* Both return TW_NO_SYMBOL or null if there is no room. */
uint32_t tw_replica_open_symbol(tw_replica *replica, tw_name name);
tw_instrument *tw_replica_open_instrument(tw_replica *replica, uint32_t id, uint32_t symbol,
                                          double display_factor);

bool tw_replica_selects(const tw_replica *replica, tw_name name);

#endif
