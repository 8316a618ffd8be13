/* An XDP program that drops one UDP datagram in twenty. Not every kernel has netem. */
typedef unsigned char byte;

struct frame {
    unsigned start, end;
};

enum {
    DROP = 1,
    PASS = 2,
    RANDOM_HELPER = 7,
    ETHERTYPE_AT = 12,
    PROTOCOL_AT = 23,
    UDP = 17
};

__attribute__((section("xdp"))) int lose(struct frame *frame) {
    const byte *bytes = (const byte *)(long)frame->start;
    if (bytes + PROTOCOL_AT + 1 > (const byte *)(long)frame->end)
        return PASS;
    if (bytes[ETHERTYPE_AT] != 8 || bytes[ETHERTYPE_AT + 1] != 0 || bytes[PROTOCOL_AT] != UDP)
        return PASS;
    return ((unsigned (*)(void))RANDOM_HELPER)() % 20 ? PASS : DROP;
}
