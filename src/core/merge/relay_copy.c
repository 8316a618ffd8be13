#include "merge/relay_copy.h"

#include "base/bytes.h"

/* MessagePack's first bytes. A short collection or string has its length in the low bits. */
enum {
    SHORT_MAP = 0x80,
    SHORT_ARRAY = 0x90,
    SHORT_STRING = 0xa0,
    UINT_64 = 0xcf,
    STRING_8 = 0xd9
};

_Static_assert(TW_RELAY_COPY_ROOM >= 4 * (2 + 255) + 3 * 9 + 128, "texts, numbers and fixed words");

TW_INLINE uint8_t *put_text(uint8_t *at, tw_name text) {
    if (text.length < 32) {
        *at++ = (uint8_t)(SHORT_STRING | text.length);
    } else {
        *at++ = STRING_8;
        *at++ = (uint8_t)text.length;
    }
    memcpy(at, text.text, text.length);
    return at + text.length;
}

TW_INLINE uint8_t *put_word(uint8_t *at, const char *word) {
    return put_text(at, (tw_name){word, strlen(word)});
}

TW_INLINE uint8_t *put_natural(uint8_t *at, int64_t number) {
    *at = UINT_64;
    tw_store_be64(at + 1, (uint64_t)number);
    return at + 9;
}

size_t tw_relay_copy_write(uint8_t message[TW_RELAY_COPY_ROOM], tw_name source, int64_t ts_recv,
                           const tw_venue_trade *trade) {
    if ((source.length | trade->symbol.length | trade->price.length | trade->size.length) > 255)
        return 0;
    uint8_t *at = message;
    *at++ = SHORT_ARRAY | 3;
    at = put_natural(put_text(at, source), ts_recv);
    *at++ = SHORT_ARRAY | 1;
    *at++ = SHORT_MAP | 7;
    at = put_word(put_word(at, "type"), "trade");
    at = put_text(put_word(at, "symbol"), trade->symbol);
    at = put_natural(put_word(at, "trade_id"), trade->trade_id);
    at = put_natural(put_word(at, "ts_event"), trade->ts_event);
    at = put_text(put_word(at, "price"), trade->price);
    at = put_text(put_word(at, "size"), trade->size);
    at = put_word(put_word(at, "side"), trade->buyer_is_aggressor ? "buy" : "sell");
    return (size_t)(at - message);
}
