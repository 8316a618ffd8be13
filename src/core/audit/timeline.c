#include "audit/timeline.h"

#include <string.h>

#include "base/compiler.h"

void tw_time_series_init(tw_time_series *timeline) {
    memset(timeline, 0, offsetof(tw_time_series, bins));
}

static uint64_t from_zero(int64_t time_ns) {
    return time_ns < 0 ? 0 : (uint64_t)time_ns;
}

static void keep_higher(tw_microburst *peak, tw_microburst other) {
    if (other.count > peak->count)
        *peak = other;
}

static void copy_bin(tw_time_series *timeline, uint32_t to, uint32_t from) {
    timeline->bins[to] = timeline->bins[from];
    for (uint32_t line = 0; line < timeline->line_count; line++)
        timeline->lines[line][to] = timeline->lines[line][from];
}

static void merge_bin(tw_time_series *timeline, uint32_t to, uint32_t from) {
    timeline->bins[to].missing += timeline->bins[from].missing;
    keep_higher(&timeline->bins[to].peak, timeline->bins[from].peak);
    for (uint32_t line = 0; line < timeline->line_count; line++) {
        timeline->lines[line][to].wins += timeline->lines[line][from].wins;
        timeline->lines[line][to].brought += timeline->lines[line][from].brought;
    }
}

static void double_width(tw_time_series *timeline) {
    uint32_t kept = 0;
    for (uint32_t bin = 0; bin < timeline->bin_count; bin++) {
        timeline->bins[bin].key >>= 1;
        if (kept && timeline->bins[kept - 1].key == timeline->bins[bin].key)
            merge_bin(timeline, kept - 1, bin);
        else
            copy_bin(timeline, kept++, bin);
    }
    timeline->bin_count = kept;
    timeline->shift++;
}

static uint32_t first_not_below(const tw_time_series *timeline, uint64_t key) {
    uint32_t low = 0, high = timeline->bin_count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (timeline->bins[middle].key < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void insert_bin(tw_time_series *timeline, uint32_t at, uint64_t key) {
    for (uint32_t bin = timeline->bin_count++; bin > at; bin--)
        copy_bin(timeline, bin, bin - 1);
    timeline->bins[at] = (tw_time_bin){.key = key};
    for (uint32_t line = 0; line < timeline->line_count; line++)
        timeline->lines[line][at] = (tw_line_bin){0};
}

TW_NOINLINE static uint32_t open_bin(tw_time_series *timeline, uint64_t time_ns) {
    for (;; double_width(timeline)) {
        uint64_t key = time_ns >> timeline->shift;
        uint32_t at = first_not_below(timeline, key);
        if (at < timeline->bin_count && timeline->bins[at].key == key)
            return at;
        if (timeline->bin_count < TW_TIMELINE_BINS) {
            insert_bin(timeline, at, key);
            return at;
        }
    }
}

static uint32_t find_bin(tw_time_series *timeline, int64_t time_ns) {
    if (timeline->bin_count == 0 ||
        timeline->bins[timeline->recent].key != from_zero(time_ns) >> timeline->shift)
        timeline->recent = open_bin(timeline, from_zero(time_ns));
    return timeline->recent;
}

static tw_line_bin *line_bin(tw_time_series *timeline, uint8_t line, uint32_t bin) {
    while (timeline->line_count <= line)
        memset(timeline->lines[timeline->line_count++], 0,
               timeline->bin_count * sizeof(tw_line_bin));
    return &timeline->lines[line][bin];
}

static tw_microburst add_to_burst(tw_time_series *timeline, int64_t time_ns, uint32_t count) {
    uint64_t number = from_zero(time_ns) / TW_BURST_NS;
    tw_microburst *window = &timeline->windows[number % TW_BURST_WINDOWS];
    if (window->start_ns != number * TW_BURST_NS)
        *window = (tw_microburst){number * TW_BURST_NS, 0};
    window->count += count;
    return *window;
}

void tw_time_series_add_first(tw_time_series *timeline, int64_t time_ns, uint8_t line,
                              uint32_t count) {
    uint32_t bin = find_bin(timeline, time_ns);
    tw_line_bin *counts = line_bin(timeline, line, bin);
    counts->wins += count;
    counts->brought += count;
    keep_higher(&timeline->bins[bin].peak, add_to_burst(timeline, time_ns, count));
}

void tw_time_series_add_copy(tw_time_series *timeline, int64_t first_ns, uint8_t line) {
    line_bin(timeline, line, find_bin(timeline, first_ns))->brought++;
}

void tw_time_series_add_missing(tw_time_series *timeline, int64_t time_ns, uint64_t count) {
    timeline->bins[find_bin(timeline, time_ns)].missing += count;
}

void tw_time_series_amend(tw_time_series *timeline, int64_t first_ns, uint8_t winner,
                          uint32_t lines, int change) {
    uint32_t bin = find_bin(timeline, first_ns);
    line_bin(timeline, winner, bin)->wins += change;
    for (; lines; lines &= lines - 1)
        line_bin(timeline, (uint8_t)__builtin_ctz(lines), bin)->brought += change;
}
