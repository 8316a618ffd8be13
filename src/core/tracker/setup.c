/* Lays out, clears and destroys a sequence. */
#include <string.h>

#include "tracker/window.h"

/* Keeps a jump clear of the top block, however small the window. */
enum {
    LEAST_JUMP_LIMIT = 4 * TW_BLOCK
};

static void lay_out(tw_sequence *sequence, tw_layout *layout, const tw_sequence_config *config) {
    uint64_t word_count = tw_power_of_two(tw_max((config->window + TW_BLOCK - 1) / TW_BLOCK, 2));
    tw_layout_take(layout, 1, sizeof *sequence);
    sequence->word_mask = word_count - 1;
    sequence->lap_shift = (unsigned)__builtin_ctzll(word_count);
    sequence->words = tw_layout_take(layout, word_count, sizeof *sequence->words);
    tw_gap_set_lay_out(&sequence->gaps, layout, config->max_gaps + 1, config->allocator);
    sequence->revealed_ns = tw_layout_take(layout, word_count * TW_BLOCK, sizeof(int64_t));
}

size_t tw_sequence_size(const tw_sequence_config *config) {
    tw_sequence measured;
    tw_layout layout = {0};
    if (config->window - 1 < TW_MAX_WINDOW && config->max_gaps - 1 < TW_MAX_GAPS)
        lay_out(&measured, &layout, config);
    return layout.used;
}

tw_status tw_sequence_init(void *memory, size_t size, const tw_sequence_config *config,
                           tw_sequence **made) {
    tw_status status = tw_memory_check(memory, size, tw_sequence_size(config));
    if (status != TW_OK)
        return status;
    tw_sequence *sequence = memset(memory, 0, sizeof *sequence);
    lay_out(sequence, &(tw_layout){.base = memory}, config);
    sequence->window = config->window;
    sequence->whole_blocks = config->window / TW_BLOCK;
    sequence->jump_limit = (uint32_t)tw_max(config->window, LEAST_JUMP_LIMIT);
    sequence->trust_jumps = config->trust_jumps;
    atomic_init(&sequence->lock_free_from, UINT64_MAX);
    *made = sequence;
    return TW_OK;
}

void tw_sequence_destroy(tw_sequence *sequence) {
    tw_gap_set_destroy(&sequence->gaps);
}

void tw_sequence_clear(tw_sequence *sequence) {
    TW_POKE(sequence->started, false);
    TW_POKE(sequence->lock_free_from, UINT64_MAX);
    TW_POKE(sequence->too_old, 0);
    TW_POKE(sequence->retracted_jumps, 0);
    TW_POKE(sequence->abandoned_gaps, 0);
}
