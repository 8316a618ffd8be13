/* The digest is SipHash-2-4 with a 128-bit output: its first two published test vectors. */
#include "base/hash.h"
#include "check.h"

int main(void) {
    static const char *const expected[] = {
        "\xa3\x81\x7f\x04\xba\x25\xa8\xe6\x6d\xf6\x72\x14\xc7\x55\x02\x93",
        "\xda\x87\xc1\xd8\x6b\x99\xaf\x44\x34\x76\x59\x11\x9b\x22\xfc\x45"};
    for (size_t length = 0; length < 2; length++) {
        tw_words digest = tw_digest("", length);
        CHECK(memcmp(&digest, expected[length], sizeof digest) == 0);
    }
    return 0;
}
