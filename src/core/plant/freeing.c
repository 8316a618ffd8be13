/* Frees the symbols that have ended. No message says that one has, but a loader defines each symbol
 * in use every ten seconds. So one that has long had no definition, and is in no figure, can go. If
 * it comes back, it is defined first, and starts from the same empty figures.
 *
 * It is a new name that sets this off, so two processors free the same at the same message. */
#include "plant/processor.h"
#include "vwap/state.h"

/* A symbol outlasts any weekend or holiday, unless its room is needed. */
#define IDLE_NS (7 * TW_DAY_NS)

/* The time moves in steps, so that a search of all the symbols is rare. */
static int64_t choose_cutoff(const tw_processor *processor) {
    bool is_full = tw_vwap_symbol_count(processor->vwap) == processor->vwap->max_symbols;
    int64_t horizon_ns = tw_vwap_horizon(processor->vwap), time_ns = tw_processor_time(processor);
    int64_t cutoff_ns = time_ns - (is_full ? TW_MINUTE_NS : IDLE_NS);
    cutoff_ns = cutoff_ns < horizon_ns ? cutoff_ns : horizon_ns;
    return cutoff_ns - cutoff_ns % (is_full ? TW_MINUTE_NS : TW_DAY_NS);
}

/* TW_NO_SYMBOL + 1 is 0, which is none. */
static void renumber_ids(uint32_t *symbols_after, uint32_t id_count, const uint32_t *numbers) {
    for (uint32_t slot = 0; slot < id_count; slot++) {
        uint32_t after = symbols_after[slot] & TW_RELAY_SLOT_MASK;
        if (after)
            symbols_after[slot] = (symbols_after[slot] - after) | (numbers[after - 1] + 1);
    }
}

void tw_processor_free_ended(tw_processor *processor) {
    int64_t cutoff_ns = choose_cutoff(processor);
    if (cutoff_ns <= processor->state.freed_before_ns)
        return;
    processor->state.freed_before_ns = cutoff_ns;
    uint32_t count = tw_vwap_symbol_count(processor->vwap), *numbers = processor->new_numbers;
    for (uint32_t index = 0; index < count; index++) {
        const tw_processor_symbol *symbol = &processor->symbols[index];
        bool may_go = symbol->defined_ns < cutoff_ns && !symbol->has_open_gap;
        numbers[index] = may_go ? TW_NO_SYMBOL : index;
    }
    uint32_t freed = tw_vwap_free_symbols(processor->vwap, cutoff_ns, numbers);
    if (!freed)
        return;
    for (uint32_t index = 0; index < count; index++)
        if (numbers[index] == TW_NO_SYMBOL)
            processor->counters.unscaled -= tw_symbol_is_unscaled(&processor->symbols[index]);
        else
            processor->symbols[numbers[index]] = processor->symbols[index];
    memset(processor->symbols + count - freed, 0, freed * sizeof *processor->symbols);
    renumber_ids(processor->symbols_after, processor->state.id_count, numbers);
    renumber_ids(processor->former.symbols_after, processor->former.id_count, numbers);
    processor->has_freed = true;
    processor->gives_all = false;
}
