/* Writes a book's top levels after each event that changes them, or changes how far they can be
 * trusted. */
#include "export/steps.h"

static bool is_same(tw_book_level one, tw_book_level other) {
    return one.price == other.price && one.size == other.size &&
           one.order_count == other.order_count;
}

/* A level keeps its place, even if a stale book lacks one above it. */
static void read_side(const tw_handler *handler, const tw_kept_book *book, size_t side,
                      tw_book_level *levels, size_t depth) {
    tw_book_level found[TW_MOST_DEPTH];
    size_t count =
        tw_handler_read_levels(handler, book->symbol, (tw_side)(TW_SIDE_BID + side), found, depth);
    for (size_t index = 0; index < tw_min(count, depth); index++)
        if (found[index].level <= depth)
            levels[found[index].level - 1] = found[index];
}

/* An event may change several levels. The record describes the change that is nearest the top. */
static void describe(tw_exported *record, size_t side, size_t level, tw_book_level old,
                     tw_book_level now) {
    bool is_better = side == 0 ? now.price > old.price : now.price < old.price;
    if (old.size && now.size && old.price != now.price)
        *(is_better ? &old : &now) = (tw_book_level){0};
    record->action = now.size > old.size ? 'A' : now.size < old.size ? 'C' : 'M';
    record->side = tw_export_side((uint8_t)(TW_SIDE_BID + side));
    record->price = now.size ? now.price : old.price;
    record->size = now.size > old.size ? now.size - old.size : old.size - now.size;
    record->depth = (uint8_t)level;
}

void tw_export_settle_levels(tw_exporter *exporter, tw_exported_book *shown,
                             const tw_kept_book *book, const tw_row *by, bool is_stale,
                             bool is_mid_event) {
    const tw_handler *handler = exporter->playback->replicas[shown->channel]->handler;
    size_t depth = exporter->depth;
    tw_book_level levels[2 * TW_MOST_DEPTH], old = {0};
    memset(levels, 0, 2 * depth * sizeof *levels);
    for (size_t side = 0; book && side < 2; side++)
        read_side(handler, book, side, levels + side * depth, depth);
    size_t first = is_mid_event ? 2 * depth : 0, place = 0; /* `first` takes the sides in turn */
    for (; first < 2 * depth; first++) {
        place = first % 2 * depth + first / 2;
        if (!is_same(levels[place], shown->levels[place]))
            break;
    }
    bool has_changed = first < 2 * depth;
    bool has_turned =
        is_stale ? !shown->was_flagged && (shown->has_rows || shown->has_begun)
                 : !is_mid_event && shown->has_begun && tw_export_is_doubted(exporter, shown);
    if (!has_changed && !has_turned)
        return;
    if (has_changed) {
        old = shown->levels[place];
        memcpy(shown->levels, levels, 2 * depth * sizeof *levels);
    }
    shown->has_begun = true;
    tw_exported *record = tw_export_write(exporter, shown, by, 'N', is_stale);
    if (has_changed)
        describe(record, first % 2, first / 2, old, levels[place]);
}
