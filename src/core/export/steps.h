/* What the exporter's own files share. In each function, `by` supplies a record's times and number.
 */
#ifndef TW_EXPORT_STEPS_H
#define TW_EXPORT_STEPS_H

#include "export/exporter.h"
#include "handler/state.h"

TW_INLINE tw_exported_channel *tw_export_channel(const tw_exporter *exporter, size_t index) {
    return (tw_exported_channel *)exporter->channels.items + index;
}

TW_INLINE uint8_t tw_export_side(uint8_t side) {
    return side == TW_SIDE_BID || side == TW_SIDE_BUY    ? 'B'
           : side == TW_SIDE_ASK || side == TW_SIDE_SELL ? 'A'
                                                         : 'N';
}

/* Whether a reader doubts a book that the file has not restated since. */
TW_INLINE bool tw_export_is_doubted(const tw_exporter *exporter, const tw_exported_book *shown) {
    return shown->trusted_from <= tw_export_channel(exporter, shown->channel)->last_loss;
}

/* A record with no display factor may be left out of the file, so it cannot show a loss. */
TW_INLINE bool tw_export_is_scaled(const tw_exporter *exporter, const tw_exported *record) {
    return record->display_factor != 0 ||
           !exporter->playback->replicas[record->channel]->handler->venue.needs_display_factor;
}

/* ---- records.c ---- */

/* Appends a record for the row's own instrument, with empty levels. The pointer lasts until the
 * next record is appended. */
tw_exported *tw_export_append(tw_exporter *exporter, const tw_row *by, uint8_t action);

/* Appends a record of this book, with the levels that it was last shown to have. */
tw_exported *tw_export_write(tw_exporter *exporter, tw_exported_book *shown, const tw_row *by,
                             uint8_t action, bool is_flagged);

/* Gives TW_EXPORT_LAST to the book's last record, if that still needs it. */
void tw_export_end_event(tw_exporter *exporter, tw_exported_book *shown);

/* ---- orders.c. `book` is null if the book has ended. ---- */

/* Returns a copy of the order, whose id is 0 if there is none. */
tw_resting_order tw_export_find_order(const tw_replica *replica, const tw_kept_book *book,
                                      uint64_t id);

/* `before` has the row's order and the order that it replaces, as they were before the row. */
void tw_export_order_change(tw_exporter *exporter, tw_exported_book *shown,
                            const tw_kept_book *book, const tw_row *row,
                            const tw_resting_order before[2], bool is_stale);

/* Writes a clear, and then each order in its turn. */
void tw_export_snapshot(tw_exporter *exporter, tw_exported_book *shown, const tw_kept_book *book,
                        const tw_row *by, bool is_stale);

/* Writes what a reader needs to agree with the book, if anything. */
void tw_export_settle_orders(tw_exporter *exporter, tw_exported_book *shown,
                             const tw_kept_book *book, const tw_row *by, bool is_stale);

/* ---- levels.c ---- */

/* The same for levels. A book that is in the middle of an event keeps its earlier levels. */
void tw_export_settle_levels(tw_exporter *exporter, tw_exported_book *shown,
                             const tw_kept_book *book, const tw_row *by, bool is_stale,
                             bool is_mid_event);

#endif
