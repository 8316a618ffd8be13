/* For the loops that parse every packet. The two busiest framings are parsed inline there. */
#ifndef TW_TRANSPORT_INLINED_H
#define TW_TRANSPORT_INLINED_H

#include "transport/mdp3.h"
#include "transport/moldudp64.h"

/* The values of a framing's `inlined_as`. Its address would not do, because a Feed that Python made
 * may be driven through a second copy of the library. */
enum {
    TW_INLINED_AS_MDP3 = 1,
    TW_INLINED_AS_MOLDUDP64
};

#define TW_INLINED_FRAMINGS(X) \
    X(TW_INLINED_AS_MDP3, tw_mdp3_parse) X(TW_INLINED_AS_MOLDUDP64, tw_moldudp64_parse)

/* Calls an inline function, with the framing's `parse` as its first argument. */
#define TW_WITH_PARSE(framing, function, ...)                                           \
    ((framing)->inlined_as == TW_INLINED_AS_MDP3 ? function(tw_mdp3_parse, __VA_ARGS__) \
     : (framing)->inlined_as == TW_INLINED_AS_MOLDUDP64                                 \
         ? function(tw_moldudp64_parse, __VA_ARGS__)                                    \
         : function((framing)->parse, __VA_ARGS__))

/* Inside such a function, this gives a framing with the same layout of packets. It is a constant
 * for the two inlined framings, so that walking their packets reads no field of it. */
TW_INLINE const tw_framing *tw_constant_layout(tw_parse *parse, const tw_framing *framing) {
    static const tw_framing mdp3 = {TW_MDP3_PACKETS}, moldudp64 = {TW_MOLD_MESSAGES};
    return parse == tw_mdp3_parse ? &mdp3 : parse == tw_moldudp64_parse ? &moldudp64 : framing;
}

/* Parses a datagram that will be used only if its units match those of a packet that was parsed in
 * full. Where a whole packet is the unit, its header is then enough. */
TW_INLINE bool tw_parse_copy(tw_parse *parse, tw_bytes bytes, tw_packet *packet) {
    return !(parse == tw_mdp3_parse ? tw_mdp3_parse_header(bytes.start, bytes.length, packet)
                                    : parse(bytes.start, bytes.length, packet));
}

#endif
