# The core's table of venues.

cdef extern from "venues/registry.h" nogil:
    enum:
        TW_VENUE_COUNT
        TW_NO_BOOKS
    ctypedef struct tw_framing:
        uint8_t length_width
        void (*label_stream)(uint64_t stream, char* label) noexcept
    ctypedef struct tw_file_format:
        size_t (*message_length)(uint8_t type) noexcept
    ctypedef struct tw_venue:
        const char* protocol
        const char* folder
        const char* mic
        const tw_framing* framing
        const tw_file_format* file
        c_bool is_relay
        uint8_t relay_code_after
        int books
        uint32_t largest_request "settings.largest_request"
        uint32_t longest_user "settings.longest_user"
        uint32_t longest_password "settings.longest_password"
        const void* replay
    const tw_venue* tw_venues[TW_VENUE_COUNT]
    const tw_venue* tw_venue_named(const char* protocol)
    uint32_t tw_venue_origins(const tw_venue* venue)


cdef dict describe_venue(const tw_venue* venue):
    return {
        "protocol": venue.protocol.decode(),
        "folder": None if venue.folder == NULL else venue.folder.decode(),
        "mic": None if venue.mic == NULL else venue.mic.decode(),
        "is_relay": venue.is_relay,
        "relay_code": venue.relay_code_after - 1 if venue.relay_code_after else None,
        "has_books": venue.books != TW_NO_BOOKS,
        "origins": tw_venue_origins(venue),
        "replays_over_tcp": venue.replay != NULL,
        "largest_request": venue.largest_request or None,
        "longest_user": venue.longest_user or None,
        "longest_password": venue.longest_password or None,
    }


VENUES = tuple([describe_venue(tw_venues[index]) for index in range(<int>TW_VENUE_COUNT)])
PROTOCOLS = tuple([each["protocol"] for each in VENUES if not each["is_relay"]])


cdef const tw_venue* venue_with_files(str protocol) except NULL:
    cdef const tw_venue* venue = tw_venue_named(protocol.encode())
    if venue == NULL or venue.file == NULL:
        raise ValueError(f"{protocol} has no file format")
    return venue


def message_length(str protocol, uint8_t message_type):
    """Return the length of such a message in the venue's files, or 0 if the type is unknown."""
    return venue_with_files(protocol).file.message_length(message_type)
