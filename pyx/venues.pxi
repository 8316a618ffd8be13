# The core's table of venues.


cdef dict describe_venue(const tw_venue* venue):
    return {
        "protocol": venue.protocol.decode(),
        "folder": None if venue.folder == NULL else venue.folder.decode(),
        "mic": None if venue.mic == NULL else venue.mic.decode(),
        "is_relay": venue.is_relay,
        "has_books": venue.books != TW_NO_BOOKS,
        "books": <int>venue.books,
        "restates_orders": venue.restates_orders,
        "origins": tw_venue_origins(venue),
        "replays_over_tcp": venue.replay != NULL,
        "largest_stream": venue.framing.largest_stream,
        "largest_request": venue.settings.largest_request or None,
        "longest_user": venue.settings.longest_user or None,
        "longest_password": venue.settings.longest_password or None,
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
