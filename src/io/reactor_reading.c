/* How another thread takes a reactor's rows, in order. */
#include "reactor.h"

/* The load is sequentially consistent, and pairs with the store in tw_byte_ring_publish. */
uint64_t tw_reactor_rows_published(const tw_reactor *reactor) {
    return atomic_load(&reactor->rows.published) / sizeof(tw_row);
}

/* The flag is sequentially consistent, and pairs with the load in tw_reactor_wake_reader. It is set
 * only if no rows wait, because it costs the driving thread a system call. */
bool tw_reactor_may_sleep(tw_reactor *reactor) {
    uint64_t taken = TW_PEEK(reactor->reader.rows_taken);
    if (tw_reactor_rows_published(reactor) != taken)
        return false;
    atomic_store(&reactor->reader_sleeps, true);
    return tw_reactor_rows_published(reactor) == taken;
}

/* Takes up to `most` of the spilled rows, and returns how many it took. */
static size_t take_spilled(tw_row_reader *reader, tw_row *rows, size_t most) {
    size_t count = tw_min(most, reader->spilled.count - reader->next_spilled);
    memcpy(rows, (tw_row *)reader->spilled.items + reader->next_spilled, count * sizeof *rows);
    reader->next_spilled += count;
    if (reader->next_spilled == reader->spilled.count) {
        tw_allocator heap = tw_heap_allocator();
        tw_vector_release(&reader->spilled, &heap);
        reader->next_spilled = 0;
    }
    return count;
}

void tw_reactor_take_rows(tw_reactor *reactor, tw_row *rows, size_t count) {
    tw_row_reader *reader = &reactor->reader;
    size_t spilled = TW_UNLIKELY(reader->spilled.count) ? take_spilled(reader, rows, count) : 0;
    tw_byte_ring_take(&reactor->rows, rows + spilled, (count - spilled) * sizeof *rows);
    tw_counter_add(&reader->rows_taken, count);
}

tw_status tw_reactor_spill_rows(tw_reactor *reactor) {
    size_t count = tw_byte_ring_waiting(&reactor->rows) / sizeof(tw_row);
    if (count == 0)
        return TW_OK;
    tw_allocator heap = tw_heap_allocator();
    tw_row *rows = tw_vector_extend(&reactor->reader.spilled, &heap, sizeof *rows, count);
    if (!rows)
        return TW_NO_MEMORY;
    tw_byte_ring_take(&reactor->rows, rows, count * sizeof *rows);
    return TW_OK;
}
