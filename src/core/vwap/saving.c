/* The saved form: a heading, the symbols, the timeline, the buckets, the kept trades, a checksum.
 *
 * Numbers are little-endian. What has a fixed layout is described once, by a function that moves it
 * in whichever direction its stream runs. */
#include "vwap/clock.h"

#define MAGIC UINT64_C(0x0050415756575400) /* "\0TWVWAP\0" */

enum {
    VERSION = 1,
    EXCLUDED_BIT = 1,
    CANCELLED_BIT = 2
};

/* With neither `source` nor `target`, it only measures. */
typedef struct stream {
    const uint8_t *source;
    uint8_t *target;
    size_t at, length;
    bool is_damaged;
} stream;

TW_INLINE void move_bytes(stream *bytes, void *value, size_t size) {
    if (bytes->source && size > bytes->length - bytes->at) {
        bytes->is_damaged = true;
        memset(value, 0, size);
        return;
    }
    if (bytes->source)
        memcpy(value, bytes->source + bytes->at, size);
    else if (bytes->target)
        memcpy(bytes->target + bytes->at, value, size);
    bytes->at += size;
}

#define MOVE(bytes, value) move_bytes(bytes, &(value), sizeof(value))

TW_INLINE bool require(stream *bytes, bool condition) {
    bytes->is_damaged |= !condition;
    return !bytes->is_damaged;
}

TW_INLINE uint8_t move_code(stream *bytes, unsigned value, unsigned most) {
    uint8_t code = (uint8_t)value;
    MOVE(bytes, code);
    return require(bytes, code <= most) ? code : 0;
}

static uint64_t hash_settings(const tw_vwap *vwap) {
    uint64_t words[5 + TW_VWAP_MAX_WINDOWS] = {
        vwap->kept.capacity, vwap->excluded_conditions, (uint64_t)vwap->max_jump_ns,
        vwap->notices_late_join,
        tw_hash_bytes(vwap->session_starts, vwap->session_start_count * sizeof(int64_t), 0)};
    for (uint32_t index = 0; index < vwap->window_count; index++)
        words[5 + index] = (uint64_t)vwap->windows[index].seconds;
    return tw_digest(words, sizeof words).low;
}

/* Returns whether the settings are the same. */
static bool move_heading(stream *bytes, const tw_vwap *vwap) {
    uint64_t magic = MAGIC, own_settings = hash_settings(vwap), settings = own_settings;
    uint32_t version = VERSION, max_symbols = vwap->names.capacity;
    MOVE(bytes, magic);
    MOVE(bytes, version);
    MOVE(bytes, max_symbols);
    MOVE(bytes, settings);
    require(bytes, magic == MAGIC && version == VERSION);
    return settings == own_settings && max_symbols == vwap->names.capacity;
}

static void move_name(stream *bytes, tw_vwap *vwap, uint32_t symbol) {
    char text[TW_MAX_TEXT_LENGTH];
    tw_name name = tw_vwap_symbol_name(vwap, symbol);
    uint16_t length = (uint16_t)name.length;
    MOVE(bytes, length);
    if (!require(bytes, length <= sizeof text))
        return;
    if (name.text)
        memcpy(text, name.text, length);
    move_bytes(bytes, text, length);
    uint32_t opened = symbol;
    if (bytes->source)
        require(bytes, tw_vwap_open_symbol(vwap, (tw_name){text, length}, &opened) == TW_OK);
    require(bytes, opened == symbol);
}

static void move_symbols(stream *bytes, tw_vwap *vwap) {
    uint32_t count = vwap->names.count;
    MOVE(bytes, count);
    for (uint32_t symbol = 0; symbol < count; symbol++) {
        move_name(bytes, vwap, symbol);
        if (bytes->is_damaged)
            return;
        MOVE(bytes, vwap->totals[symbol].sums);
        MOVE(bytes, vwap->totals[symbol].newest_ns);
        MOVE(bytes, vwap->totals[symbol].carried_volume);
        MOVE(bytes, vwap->standings[symbol].doubt_end);
        MOVE(bytes, vwap->standings[symbol].window_doubt_end);
        for (uint32_t index = 0; index < vwap->window_count; index++)
            MOVE(bytes, vwap->windows[index].expired[symbol]);
    }
}

static void move_trade(stream *bytes, const tw_vwap *vwap, tw_vwap_trade *trade) {
    MOVE(bytes, trade->ts_event);
    MOVE(bytes, trade->price);
    MOVE(bytes, trade->size);
    MOVE(bytes, trade->id);
    MOVE(bytes, trade->symbol);
    MOVE(bytes, trade->venue);
    trade->has_id = move_code(bytes, trade->has_id, 1);
    trade->is_excluded = move_code(bytes, trade->is_excluded, 1);
    require(bytes, trade->symbol < vwap->names.count && trade->size >= 0 && trade->ts_event >= 0 &&
                       trade->ts_event <= vwap->time.now_ns);
}

static void move_timeline(stream *bytes, tw_vwap *vwap) {
    tw_timeline *time = &vwap->time;
    time->footing = (tw_footing)move_code(bytes, time->footing, TW_FOOTING_SUSPECT);
    MOVE(bytes, time->now_ns);
    MOVE(bytes, time->open_ns);
    MOVE(bytes, time->open_position);
    MOVE(bytes, time->join_doubt_end);
    MOVE(bytes, vwap->doubt_end);
    MOVE(bytes, vwap->kept.end);
    MOVE(bytes, vwap->counters);
    require(bytes,
            time->now_ns >= 0 && time->open_ns <= time->now_ns && vwap->kept.end <= INT64_MAX);
    if (time->footing == TW_FOOTING_NONE)
        require(bytes, time->now_ns == 0 && vwap->kept.end == 0);
    if (time->footing == TW_FOOTING_ONE_TRADE || time->footing == TW_FOOTING_DISPUTED)
        move_trade(bytes, vwap, &time->witnesses[0]);
    if (time->footing == TW_FOOTING_DISPUTED)
        move_trade(bytes, vwap, &time->witnesses[1]);
    if (time->footing == TW_FOOTING_SUSPECT) {
        move_trade(bytes, vwap, &time->suspect);
        MOVE(bytes, time->claimed_ns);
        time->is_suspect_in_session = move_code(bytes, time->is_suspect_in_session, 1);
        time->is_suspect_doubted = move_code(bytes, time->is_suspect_doubted, 1);
        require(bytes, time->claimed_ns >= 0 && (vwap->kept.end || !time->suspect.has_id));
    }
}

static void move_kept(stream *bytes, tw_vwap *vwap) {
    tw_kept *kept = &vwap->kept;
    uint64_t position = kept->end - tw_kept_count(kept);
    for (; position < kept->end && !bytes->is_damaged; position++) {
        tw_kept_trade trade = *tw_kept_at(kept, position);
        MOVE(bytes, trade.ts_event);
        MOVE(bytes, trade.price);
        MOVE(bytes, trade.size);
        MOVE(bytes, trade.id);
        MOVE(bytes, trade.owner);
        unsigned marks =
            (trade.is_excluded ? EXCLUDED_BIT : 0u) | (trade.is_cancelled ? CANCELLED_BIT : 0u);
        marks = move_code(bytes, marks, EXCLUDED_BIT | CANCELLED_BIT);
        if (!bytes->source)
            continue;
        trade.is_excluded = (marks & EXCLUDED_BIT) != 0;
        trade.is_cancelled = (marks & CANCELLED_BIT) != 0;
        *tw_kept_at(kept, position) = trade;
        require(bytes, tw_kept_symbol(&trade) < vwap->names.count && trade.size >= 0 &&
                           trade.ts_event >= 0 && trade.ts_event <= vwap->time.now_ns);
    }
}

/* Each second's buckets end with TW_NO_SYMBOL. */
static void save_second(stream *bytes, const tw_vwap *vwap, int64_t second) {
    uint32_t end = TW_NO_SYMBOL;
    for (tw_bucket_block *block = tw_buckets_of(&vwap->buckets, second)->first; block;
         block = block->next)
        for (uint32_t index = 0; index < block->count; index++) {
            MOVE(bytes, block->buckets[index].symbol);
            MOVE(bytes, block->buckets[index].sums);
        }
    MOVE(bytes, end);
}

static tw_status restore_second(stream *bytes, tw_vwap *vwap, int64_t second) {
    for (;;) {
        uint32_t symbol = 0;
        MOVE(bytes, symbol);
        if (symbol == TW_NO_SYMBOL || !require(bytes, symbol < vwap->names.count))
            return TW_OK;
        tw_second_bucket *bucket = tw_buckets_open(&vwap->buckets, second, symbol);
        if (!bucket)
            return TW_NO_MEMORY;
        MOVE(bytes, bucket->sums);
    }
}

static size_t save_body(stream bytes, tw_vwap *vwap) {
    move_heading(&bytes, vwap);
    move_symbols(&bytes, vwap);
    move_timeline(&bytes, vwap);
    for (int64_t second = tw_vwap_first_second(vwap, vwap->longest); second <= vwap->second;
         second++)
        save_second(&bytes, vwap, second);
    move_kept(&bytes, vwap);
    return bytes.at;
}

size_t tw_vwap_save(tw_vwap *vwap, uint8_t *bytes, size_t room) {
    tw_buckets_settle(&vwap->buckets);
    size_t length = save_body((stream){0}, vwap);
    if (bytes && length + sizeof(uint64_t) <= room) {
        save_body((stream){.target = bytes}, vwap);
        tw_store_le64(bytes + length, tw_hash_bytes(bytes, length, 0));
    }
    return length + sizeof(uint64_t);
}

static tw_status restore_body(stream *bytes, tw_vwap *vwap) {
    move_symbols(bytes, vwap);
    move_timeline(bytes, vwap);
    if (bytes->is_damaged)
        return TW_DAMAGED;
    tw_vwap_derive_time(vwap);
    for (int64_t second = tw_vwap_first_second(vwap, vwap->longest); second <= vwap->second;
         second++)
        if (restore_second(bytes, vwap, second) != TW_OK)
            return TW_NO_MEMORY;
    move_kept(bytes, vwap);
    if (!require(bytes, bytes->at == bytes->length))
        return TW_DAMAGED;
    tw_kept_index(&vwap->kept);
    return TW_OK;
}

tw_status tw_vwap_restore(tw_vwap *vwap, const uint8_t *source, size_t length) {
    if (vwap->names.count || vwap->time.footing != TW_FOOTING_NONE)
        return TW_INVALID_ARGUMENT;
    if (length < sizeof(uint64_t))
        return TW_DAMAGED;
    stream bytes = {.source = source, .length = length - sizeof(uint64_t)};
    if (tw_load_le64(source + bytes.length) != tw_hash_bytes(source, bytes.length, 0))
        return TW_DAMAGED;
    bool has_same_settings = move_heading(&bytes, vwap);
    if (bytes.is_damaged)
        return TW_DAMAGED;
    return has_same_settings ? restore_body(&bytes, vwap) : TW_INVALID_ARGUMENT;
}
