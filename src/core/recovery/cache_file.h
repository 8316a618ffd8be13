/* The instrument cache, a stored format. Version 1, little-endian:
 *
 *   "TWINSTRS"  version u32  channel u32  saved_ns i64  checksum u64  definitions...
 *
 * The definitions are the venue's own messages, as they came. Each starts with its length in two
 * bytes, which is at least 10. The checksum is FNV-1a, of all but itself. */
#ifndef TW_RECOVERY_CACHE_FILE_H
#define TW_RECOVERY_CACHE_FILE_H

#include "transport/stream.h"

#define TW_CACHE_HEADER_SIZE 32
#define TW_MOST_CACHE_BYTES ((size_t)1 << 30)

/* Fills in the header, once the definitions are in place after it. */
void tw_cache_seal(uint8_t *file, size_t length, uint32_t channel, int64_t saved_ns);

/* Returns null, or what is wrong with the file. */
const char *tw_cache_check(tw_bytes file, uint32_t channel, int64_t *saved_ns);

#endif
