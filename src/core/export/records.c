/* Appends records, and notes what a reader makes of their flags. */
#include "export/steps.h"

tw_exported *tw_export_append(tw_exporter *exporter, const tw_row *by, uint8_t action) {
    size_t count = 2 * exporter->depth;
    tw_book_level *levels =
        count ? tw_vector_extend(&exporter->levels, &exporter->allocator, sizeof *levels, count)
              : NULL;
    tw_exported *record = levels || !count ? tw_vector_append(&exporter->records,
                                                              &exporter->allocator, sizeof *record)
                                           : NULL;
    if (TW_UNLIKELY(!record)) {
        exporter->lacks_memory = true;
        return &exporter->spare;
    }
    if (levels)
        memset(levels, 0, count * sizeof *levels);
    *record = (tw_exported){.ts_event = by->ts_event,
                            .ts_recv = by->ts_recv,
                            .ts_proc = by->ts_proc,
                            .price = TW_NULL,
                            .seq = by->seq,
                            .display_factor = by->display_factor,
                            .symbol = by->symbol,
                            .instrument_id = by->instrument_id,
                            .channel = by->channel,
                            .action = action,
                            .side = 'N'};
    return record;
}

/* A flag shows a new loss if it is new for its book, and no loss has been shown since that book's
 * last record. Among orders, a trade or a fill with no flag says nothing of its book. */
static void follow_reader(tw_exporter *exporter, tw_exported_book *shown,
                          const tw_exported *record) {
    bool is_flagged = record->flags & TW_EXPORT_BAD_BOOK;
    uint8_t action = record->action;
    tw_exported_channel *channel = tw_export_channel(exporter, shown->channel);
    uint64_t number = exporter->drained + exporter->records.count;
    if (is_flagged && !shown->was_flagged && channel->last_loss <= shown->last_record &&
        tw_export_is_scaled(exporter, record)) {
        channel->last_loss = number;
        channel->owes_flag = false;
    }
    if (is_flagged)
        shown->trusted_from = 0;
    else if (action == 'R' || exporter->depth)
        shown->trusted_from = number;
    if (is_flagged || exporter->depth || (action != 'T' && action != 'F'))
        shown->was_flagged = is_flagged;
    channel->may_have_whole_books |= !shown->was_flagged;
    shown->last_record = shown->unended_record = number;
}

tw_exported *tw_export_write(tw_exporter *exporter, tw_exported_book *shown, const tw_row *by,
                             uint8_t action, bool is_flagged) {
    tw_exported *record = tw_export_append(exporter, by, action);
    size_t count = 2 * exporter->depth;
    record->symbol = shown->symbol;
    record->instrument_id = shown->instrument_id;
    record->display_factor = shown->display_factor;
    record->flags = is_flagged ? TW_EXPORT_BAD_BOOK : 0;
    if (count && !exporter->lacks_memory)
        memcpy((tw_book_level *)exporter->levels.items + exporter->levels.count - count,
               shown->levels, count * sizeof *shown->levels);
    follow_reader(exporter, shown, record);
    return record;
}

void tw_export_end_event(tw_exporter *exporter, tw_exported_book *shown) {
    uint64_t number = shown->unended_record;
    tw_exported *records = exporter->records.items;
    if (number > exporter->drained)
        records[number - exporter->drained - 1].flags |= TW_EXPORT_LAST;
    else if (number)
        tw_export_append(exporter, &shown->cause, TW_EXPORT_ENDS_EVENT)->seq = number;
    shown->unended_record = 0;
}

void tw_exporter_drain(tw_exporter *exporter) {
    exporter->drained += exporter->records.count;
    exporter->records.count = exporter->levels.count = 0;
}
