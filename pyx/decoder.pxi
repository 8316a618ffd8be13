# Runs the decoder without the GIL, calling back for each batch of columns, session and day.

cdef enum:
    MOST_COLUMNS = 32

ctypedef struct Batch:
    tw_output_column columns[MOST_COLUMNS]
    size_t column_count, rows, capacity  # it has no buffers while `capacity` is 0
    bint can_grow


NOTE_STALE, VIEW_OF_ORDERS = <int>TW_NOTE_STALE, <int>TW_ORDERS


def row_layout():
    """Each field's offset and width, and the names of each enumeration."""
    cdef const tw_row_field* field = tw_row_fields
    fields = {}
    while field.name != NULL:
        fields[field.name.decode()] = field.offset, field.width
        field += 1
    names = {
        "flags": tw_row_flag_names, "action": tw_row_action_names, "side": tw_row_side_names,
        "event": tw_row_event_names, "conditions": tw_row_condition_names,
        "gap_reason": tw_row_gap_reason_names,
    }
    return fields, {key: text.decode().lower().split() for key, text in names.items()}


def mark_codes(codes, is_seen):
    """Set the byte of each uint32 code. The last byte stands for every code that is too large."""
    cdef list owners = []
    tw_mark_codes(
        <const uint32_t*>borrow(codes, owners), len(codes), <uint8_t*>borrow(is_seen, owners),
        len(is_seen) - 1)


cdef void* reserve_table(void* context, size_t size) noexcept nogil:
    """Pages whose first cache line holds their size. Above the size `context`, they are huge."""
    size += TW_ALIGNMENT
    cdef char* memory = <char*>tw_platform_reserve(size, size if size > <size_t>context else 0)
    if memory == NULL:
        return NULL
    (<size_t*>memory)[0] = size
    return memory + TW_ALIGNMENT


cdef void unreserve_table(void* context, void* table) noexcept nogil:
    cdef char* memory = <char*>table - TW_ALIGNMENT
    tw_platform_unreserve(memory, (<size_t*>memory)[0])


@cython.final
@cython.no_gc_clear  # its pages must outlive __dealloc__
cdef class Decoder:
    """`listener` has the methods of tickweave._files.collector.Collector. One thread at a time.

    With a `block_size`, an audit's packets are decoded on `thread`, in blocks of so many bytes.
    With `keeps_order`, the rows go to the listener's blocks, in the order of their feed.
    """

    cdef tw_decoder* decoder
    cdef Pages pages
    cdef object listener, thread
    cdef tw_packet_block* block  # the last that was handed over
    cdef list errors
    cdef Batch batches[<int>TW_ROW_KINDS]
    cdef Batch row_block  # if it keeps order. Its one column holds whole rows
    cdef list owners
    cdef const tw_audit* audit  # while one is running

    def __cinit__(
            self, listener, int price_decimals, thread, size_t block_size, bint keeps_order):
        if not 0 <= price_decimals <= 18:
            raise ValueError("price_decimals must be from 0 to 18")
        self.listener, self.errors, self.owners = listener, [], [None] * <int>TW_ROW_KINDS
        self.pages = Pages(sizeof(tw_decoder), 1 << 21)
        self.decoder = <tw_decoder*>self.pages.memory
        tw_decoder_init(
            self.decoder,
            tw_decoder_sink(
                take_rows, take_book_columns, open_session, open_day, hand_over, <void*>self),
            tw_allocator(reserve_table, unreserve_table, <void*><size_t>(1 << 26)),
            tw_allocator(reserve_table, unreserve_table, <void*><size_t>(1 << 22)), price_decimals)
        if keeps_order:
            self.decoder.sink.take = take_rows_in_order
            tw_decoder_keep_order(self.decoder)
        self.thread = thread
        self.decoder.backlog.block_size = min(block_size, <size_t>TW_MOST_BLOCK_BYTES)
        self.raise_failure()

    def __dealloc__(self):
        if self.decoder != NULL:
            tw_decoder_destroy(self.decoder)

    cdef int open_batch(self, int kind) except -1:
        cdef Batch* batch = &self.batches[kind]
        cdef list owners = []
        capacity, batch.can_grow, columns = self.listener.open_batch(kind)
        for index, (offset, width, null_value, values, validity) in enumerate(columns):
            batch.columns[index] = tw_output_column(
                offset, width, null_value, <uint8_t*>borrow(values, owners),
                <uint8_t*>borrow(validity, owners))
        batch.column_count, batch.capacity, self.owners[kind] = len(columns), capacity, owners
        return 0

    cdef int close_batch(self, int kind) except -1:
        rows = self.batches[kind].rows
        self.batches[kind].rows = self.batches[kind].capacity = 0
        self.owners[kind] = None
        if rows:
            self.listener.close_batch(kind, rows, self)
        return 0

    cdef int close_day(self) except -1:
        for kind in range(<int>TW_ROW_KINDS):
            self.close_batch(kind)
        cdef const char* fault = self.decoder.decoding.fault
        self.listener.count_messages(
            self.decoder.decoding.counts, None if fault == NULL else fault.decode())
        memset(self.decoder.decoding.counts, 0, sizeof(self.decoder.decoding.counts))
        return 0

    cdef bint turn_batch(self, int kind) noexcept with gil:
        try:
            if self.batches[kind].rows % TW_STAGED_ROWS or not self.batches[kind].can_grow:
                self.close_batch(kind)
            self.open_batch(kind)
            return True
        except BaseException as error:
            self.errors.append(error)
        return False

    cdef int close_block(self) except -1:
        count, self.row_block.rows, self.row_block.capacity = self.row_block.rows, 0, 0
        if count:
            self.listener.close_block(count, self)
        return 0

    cdef bint turn_block(self) noexcept with gil:
        try:
            self.close_block()
            rows, self.owners[0] = self.listener.open_block(), []
            self.row_block.columns[0].values = <uint8_t*>borrow_rows(rows, self.owners[0])
            self.row_block.capacity = len(rows)
            return True
        except BaseException as error:
            self.errors.append(error)
        return False

    cdef int raise_failure(self) except -1:
        cdef const tw_decoding* decoding = &self.decoder.decoding
        if self.errors:
            raise self.errors[0]
        if decoding.status == TW_NO_MEMORY:
            raise MemoryError(decoding.failure.decode())
        if decoding.status != TW_OK:
            raise DecodingError(decoding.failure.decode(), decoding.failed_seq)
        return 0

    def _decode_block(self):
        with nogil:
            tw_decode_block(self.decoder, self.block)

    def symbols_from(self, uint32_t start):
        cdef tw_names* names = &self.decoder.decoding.instruments.symbols
        cdef tw_name name
        symbols = []
        for index in range(start, names.count):
            name = tw_names_text(names, index)
            symbols.append(name.text[:name.length].decode("ascii", "backslashreplace"))
        return symbols

    def read_binary_file(self, str protocol, data, str session, int64_t time_ns, uint64_t seq):
        """Return the bytes used, the next message's number, and the cause if it had to stop."""
        cdef const tw_venue* venue = venue_with_files(protocol)
        cdef list owners = []
        cdef const uint8_t* start = <const uint8_t*>borrow(data, owners)
        cdef const char* label = PyUnicode_AsUTF8AndSize(session, NULL)
        cdef size_t length = len(data), used = 0
        cdef const tw_decoding* decoding = &self.decoder.decoding
        with nogil:
            tw_decoder_binary_file(self.decoder, venue, label, time_ns, start, length, &seq, &used)
        if self.errors or decoding.status == TW_NO_MEMORY:
            self.raise_failure()
        return used, seq, None if decoding.status == TW_OK else decoding.failure.decode()

    def finish(self, broken=(), marked=()):
        """The arguments list the channels whose input breaks off, and whose end it marks."""
        for ending, channels in (TW_ENDING_BROKEN, broken), (TW_ENDING_MARKED, marked):
            for index in channels:
                if not 0 <= index < TW_MAX_CHANNELS:
                    raise IndexError(index)
                self.decoder.channels[<int>index].ending = ending
        with nogil:
            tw_decoder_finish(self.decoder)
        self.raise_failure()
        self.close_day()
        self.close_block()


class DecodingError(ValueError):
    """The cause, and the sequence number of the message."""


cdef inline Batch* batch_with_room(void* context, int kind, size_t count) noexcept nogil:
    cdef Batch* batch = &(<Decoder>context).batches[kind]
    if batch.rows % TW_STAGED_ROWS or batch.rows + count > batch.capacity:
        if not (<Decoder>context).turn_batch(kind):
            return NULL
    return batch


cdef c_bool take_rows(
        void* context, tw_row_kind kind, const tw_row* rows, size_t count) noexcept nogil:
    cdef Batch* batch = batch_with_room(context, kind, count)
    cdef size_t index
    if batch == NULL:
        return False
    for index in range(batch.column_count):
        tw_rows_to_column(rows, count, &batch.columns[index], batch.rows)
    batch.rows += count
    return True


cdef c_bool take_rows_in_order(
        void* context, tw_row_kind kind, const tw_row* rows, size_t count) noexcept nogil:
    cdef Batch* block = &(<Decoder>context).row_block
    if block.rows + count > block.capacity and not (<Decoder>context).turn_block():
        return False
    memcpy(<tw_row*>block.columns[0].values + block.rows, rows, count * sizeof(tw_row))
    block.rows += count
    return True


cdef c_bool take_book_columns(void* context, const tw_book_columns* rows) noexcept nogil:
    cdef Batch* batch = batch_with_room(context, TW_ROW_BOOK, TW_STAGED_ROWS)
    cdef size_t index
    if batch == NULL:
        return False
    for index in range(batch.column_count):
        tw_copy_book_column(rows, &batch.columns[index], batch.rows)
    batch.rows += rows.count
    return True


cdef c_bool open_session(
        void* context, uint32_t channel, const char* label, tw_row* row) noexcept with gil:
    cdef Decoder decoder = <Decoder>context
    try:
        where = None if decoder.audit == NULL else locate_channel(&decoder.audit.channels[channel])
        row.channel, row.session = decoder.listener.open_session(channel, where, label.decode())
        return True
    except BaseException as error:
        decoder.errors.append(error)
    return False


cdef c_bool open_day(
        void* context, int64_t time_ns, uint16_t stated, tw_day* day) noexcept with gil:
    cdef Decoder decoder = <Decoder>context
    try:
        decoder.close_day()
        day[0] = decoder.listener.open_day(time_ns, stated)._asdict()
        return True
    except BaseException as error:
        decoder.errors.append(error)
    return False


cdef c_bool hand_over(void* context, tw_packet_block* block) noexcept with gil:
    cdef Decoder decoder = <Decoder>context
    try:
        decoder.thread.wait()
        if decoder.decoder.decoding.status != TW_OK:
            return False
        if block != NULL:
            decoder.block = block
            decoder.thread.start(decoder._decode_block)
        return True
    except BaseException as error:
        decoder.errors.append(error)
    return False


cdef tuple locate_channel(const tw_channel* channel):
    """Its protocol, its stream's label, and the destinations of its lines so far."""
    cdef const tw_route* route = channel.routes
    cdef const tw_venue* venue = route.flow.venue
    cdef tw_endpoint place
    first_of_line = {}
    while route != NULL:
        place = route.flow.destination
        first_of_line[route.line] = place.address.text[:place.address.length], place.port
        route = route.next_in_channel
    return venue.protocol.decode(), stream_label(channel), list(first_of_line.values())
