/* Three lines bring the same numbers, each losing some and packing them in its own way, while a
 * fourth thread lists gaps. Nothing keeps them in step, so one may fall far behind the window. */
#define _POSIX_C_SOURCE 200809L
#include <stdatomic.h>
#include <string.h>
#include <time.h>

#include "check.h"
#include "tickweave/tracker.h"

enum {
    LINES = 3,
    MOST_NUMBERS = 10000000,
    MOST_PER_PACKET = 40,
    BROUGHT = 1,
    GRANTED = 2
};

static tw_sequence *sequence;
static uint64_t number_count;
static uint32_t loss_in_1000;
static uint8_t marks[LINES][MOST_NUMBERS];
static _Atomic unsigned lines_finished;

static void bring(uint8_t *mark, uint64_t first, uint32_t count) {
    tw_range parts[MOST_PER_PACKET] = {{first, 1}};
    size_t part_count = MOST_PER_PACKET;
    if (count == 1)
        part_count = tw_sequence_observe(sequence, first, 0) < TW_DUPLICATE;
    else
        CHECK(tw_sequence_claim(sequence, first, count, 0, parts, &part_count) >= 0);
    memset(mark + first, BROUGHT, count);
    for (size_t part = 0; part < part_count; part++)
        memset(mark + parts[part].first, GRANTED, parts[part].count);
}

static void *feed(void *index) {
    uint64_t chance = (size_t)index;
    for (uint64_t first = 0, count; first < number_count; first += count) {
        count = index ? 1 + next_random(&chance) % MOST_PER_PACKET : 1;
        count = count < number_count - first ? count : number_count - first;
        if (first == 0 || first + count == number_count ||
            next_random(&chance) % 1000 >= loss_in_1000)
            bring(marks[(size_t)index], first, (uint32_t)count);
    }
    lines_finished++;
    return NULL;
}

static void *watch(void *index) {
    for (tw_gap gaps[2]; lines_finished < LINES; nanosleep(&(struct timespec){0, 20000000}, NULL))
        CHECK(tw_sequence_gaps(sequence, gaps, 2) < 2 || gaps[0].last + 1 < gaps[1].first);
    return index;
}

static void check_grants_and_gaps(void) {
    size_t count = tw_sequence_gaps(sequence, NULL, 0), next = 0;
    tw_gap *gaps = calloc(count + 1, sizeof *gaps);
    CHECK(tw_sequence_gaps(sequence, gaps, count) == count && (count > 0) == (loss_in_1000 > 0));
    tw_sequence_counters counters;
    tw_sequence_read_counters(sequence, &counters);
    for (uint64_t number = 0; number < number_count; number++) {
        unsigned grants = 0, brought = 0;
        for (size_t line = 0; line < LINES; line++) {
            grants += marks[line][number] == GRANTED;
            brought |= marks[line][number] != 0;
        }
        next += next < count && gaps[next].last < number;
        CHECK(grants == brought);
        counters.missing -= !brought;
        CHECK((next < count && gaps[next].first <= number) == !brought);
    }
    CHECK(counters.missing == 0);
    free(gaps);
}

static void race(uint64_t count, uint32_t window, uint32_t loss, bool trust_jumps) {
    tw_sequence_config config = {window, 1000000, trust_jumps, tw_heap_allocator()};
    void *memory = dirty_memory(tw_sequence_size(&config));
    CHECK(tw_sequence_init(memory, tw_sequence_size(&config), &config, &sequence) == TW_OK);
    number_count = count;
    loss_in_1000 = loss;
    lines_finished = 0;
    memset(marks, 0, sizeof marks);
    run_together((thread_body *[]){feed, feed, feed, watch}, LINES + 1);
    check_grants_and_gaps();
    tw_sequence_destroy(sequence);
    free(memory);
}

int main(void) {
    race(MOST_NUMBERS, 65536, 0, false);
    race(1000000, 4096, 100, false);
    race(1000000, 32, 400, true);
    return 0;
}
