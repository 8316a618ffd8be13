/* Takes a playback's rows, and writes its books' top levels as columns: after each event that
 * changes them, or at fixed times. One thread at a time.
 *
 * Each selected book has a shown book, which is brought up to date whenever an event ends. So a row
 * never shows half of an event. A shown book that owes a row waits in the list `due`, which is
 * emptied before the next step, so the sampler can stop whenever the columns are full.
 *
 * Each channel has its own clock. It is sampled at a time once one of its own rows is past that
 * time, since the rows of several channels are not in exact order of their event times. */
#ifndef TW_DEPTH_SAMPLER_H
#define TW_DEPTH_SAMPLER_H

#include "depth/shown_book.h"
#include "handler/playback.h"

#define TW_MOST_SAMPLED_DEPTH 1000
#define TW_COUNTED_REASONS 16

typedef struct tw_sampled_channel {
    /* Pointers to shown books, of which some are null. They go by the rows' `symbol`, or for books
     * by level by the replica's index, since a definition may give such a book another symbol. */
    tw_vector books;
    tw_shown_book *open; /* those in the middle of an event */
    int64_t next_sample_ns, last_ns;
    int64_t heard_until_ns;  /* where its input breaks off, or INT64_MAX while that goes on */
    int64_t unsure_until_ns; /* samples before it may show an event that was not yet due */
    uint32_t epoch, indirect_doubts, session; /* the replica's, when its books were last checked */
    bool owes_check;
    bool may_be_current; /* false if every book is known to be stale */
    uint8_t price_decimals, size_decimals;
} tw_sampled_channel;

typedef struct tw_sampler {
    tw_playback *playback;
    tw_allocator allocator;
    tw_depth_format format;
    /* The books are sampled at `first_sample_ns` and then every `step_ns`, until the playback's
     * end. With `follows_events`, that one sample holds only the books that are stale by then.
     * Otherwise a step of 0 means one sample, which waits for the last row, since that may cast
     * doubt on it. */
    bool follows_events;
    int64_t first_sample_ns, step_ns;
    tw_depth_columns columns;

    tw_vector channels;
    tw_shown_book *first_due, *last_due;
    int64_t due_ns; /* the time of the rows that are due, or TW_NULL for each book's own */
    bool are_due_stale, lacks_memory;
    uint32_t finished_channels;
    uint64_t gap_counts[TW_COUNTED_REASONS]; /* of those that may touch the selection, by reason */
} tw_sampler;

/* Call it for each of the playback's channels, in order. Returns false if there is no memory. */
bool tw_sampler_add_channel(tw_sampler *sampler, uint8_t price_decimals, uint8_t size_decimals);

/* Returns what the playback needs, or TW_NEEDS_NOTHING if the columns are full or `lacks_memory` is
 * set. */
tw_playback_need tw_sampler_run(tw_sampler *sampler);

/* Call it after the last row, until it returns true. It takes the samples up to `until_ns`. It
 * returns false when the columns are full. */
bool tw_sampler_finish(tw_sampler *sampler, int64_t until_ns);

/* The time of the latest event that any row has told of, or TW_NULL. */
int64_t tw_sampler_last_ns(const tw_sampler *sampler);

void tw_sampler_destroy(tw_sampler *sampler);

#endif
