#include "channel/ledger.h"

tw_status tw_ledger_grow(tw_ledger *ledger, uint64_t capacity, const tw_allocator *allocator) {
    tw_record *records = tw_allocate_zeroed(allocator, capacity * sizeof *records);
    if (!records)
        return TW_NO_MEMORY;
    for (uint64_t index = 0; index <= ledger->mask; index++)
        if (ledger->records[index].number_after)
            records[(ledger->records[index].number_after - 1) & (capacity - 1)] =
                ledger->records[index];
    if (ledger->has_grown)
        tw_release(allocator, ledger->records);
    ledger->has_grown = true;
    ledger->records = records;
    ledger->mask = capacity - 1;
    return TW_OK;
}

void tw_record_credit_unusual(tw_record *record, const tw_arrival *arrival,
                              tw_line_counters *lines) {
    bool wins = arrival->ts_recv < record->first_ns ||
                (arrival->ts_recv == record->first_ns && arrival->line < record->winner);
    if (!wins && arrival->ts_recv >= record->runner_up_ns)
        return;
    if (record->runner_up_ns != INT64_MAX)
        tw_histogram_withdraw(lines[record->winner].lead, record->runner_up_ns - record->first_ns);
    record->runner_up_ns = wins ? record->first_ns : arrival->ts_recv;
    if (wins) {
        lines[record->winner].wins--;
        lines[arrival->line].wins++;
        record->first_ns = arrival->ts_recv;
        record->winner = arrival->line;
    }
    tw_histogram_record(lines[record->winner].lead, record->runner_up_ns - record->first_ns);
}
