/* What every tickweave header shares: status codes, names, memory and duration summaries.
 *
 * Times are int64 nanoseconds and never negative. The core reads no clock: the caller passes the
 * time in. Bad input returns a status and never aborts, but a pointer must not be null unless
 * its function says so, or is one of the feed's. The functions here are pure: any thread
 * may call them at any time. */
#ifndef TICKWEAVE_BASE_H
#define TICKWEAVE_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Rises when a struct or function in these headers changes its binary layout. */
#define TW_ABI_VERSION 1

/* Memory handed to an init function must be aligned to this many bytes. */
#define TW_ALIGNMENT 64

/* Stands for "no time is known". */
#define TW_NO_TIME INT64_MIN

/* The longest duration that a setting may have. */
#define TW_MAX_DURATION_NS 1000000000000000000

/* The longest name, and the longest number written as text, in bytes. */
#define TW_MAX_TEXT_LENGTH 1024

/* Failures are negative, so a function can return either a result or a status in one int. */
typedef enum tw_status {
    TW_OK = 0,
    TW_INVALID_ARGUMENT = -1,
    TW_TOO_SMALL = -2,
    TW_MISALIGNED = -3,
    TW_NO_MEMORY = -4,
    TW_FULL = -5,
    TW_TOO_MANY_REGIONS = -6,
    TW_EMPTY_TEXT = -7,
    TW_TEXT_TOO_LONG = -8,
    TW_NOT_A_NUMBER = -9,
    TW_NOT_FINITE = -10,
    TW_OUT_OF_RANGE = -11,
    TW_MISSING_VALUE = -12,
    TW_WRONG_TYPE = -13,
    TW_DAMAGED = -14,
    TW_STOPPED = -15,
    TW_UNKNOWN_PROTOCOL = -16,
    TW_BAD_ADDRESS = -17,
    TW_SHARED_ADDRESS = -18
} tw_status;

/* A short phrase for a status. The text is static. */
const char *tw_status_text(int status);

/* The version and a hash of the source. Two copies of the library may share a structure only if
 * theirs are equal. */
const char *tw_build_id(void);

/* Bytes compared exactly as given. A null `text` means "none". */
typedef struct tw_name {
    const char *text;
    size_t length;
} tw_name;

/* The name of a channel or session that is known by number. It starts with a byte that UTF-8
 * never uses, so 7 and "7" are different names. The name points into `storage`. */
#define TW_NUMBER_NAME_LENGTH 9
tw_name tw_name_from_number(char storage[TW_NUMBER_NAME_LENGTH], int64_t number);

/* Whether the name came from tw_name_from_number, and if so from which number. */
bool tw_name_to_number(tw_name name, int64_t *number);

/* Memory for tables that grow. `allocate` returns TW_ALIGNMENT-aligned bytes, or null. A structure
 * whose allocator has a null `allocate` keeps to the memory it was initialised in. */
typedef struct tw_allocator {
    void *(*allocate)(void *context, size_t size);
    void (*release)(void *context, void *memory);
    void *context;
} tw_allocator;

/* The C library's heap. */
tw_allocator tw_heap_allocator(void);

/* Whether a region or a line is being heard. */
typedef enum tw_region_status {
    TW_REGION_ACTIVE,
    TW_REGION_SILENT,
    TW_REGION_NEVER_SEEN
} tw_region_status;

/* A summary of durations, in nanoseconds. The sum and the maximum are exact; the percentiles are
 * nearest-rank and within 1%. */
typedef struct tw_durations {
    uint64_t count;
    uint64_t sum_low, sum_high; /* the two halves of a 128-bit sum */
    uint64_t p50, p90, p99, p999, max;
} tw_durations;

/* One non-empty bucket of a histogram: `count` durations of at most `upper_ns`, and above the
 * bucket before. */
typedef struct tw_bucket {
    uint64_t upper_ns;
    uint64_t count;
} tw_bucket;

#define TW_HISTOGRAM_BUCKETS 3712

#ifdef __cplusplus
}
#endif
#endif
