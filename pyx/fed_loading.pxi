# A loader with no reactor, whose one source is fed from Python.

cdef extern from "loading.h" nogil:
    void tw_loader_take(tw_loader* loader, uint32_t source, const tw_row* rows, size_t count)
    c_bool tw_loader_name_symbol(tw_loader* loader, uint32_t source, uint32_t symbol, tw_name name)
    void tw_loader_tell_gap(tw_loader* loader, uint32_t source, const tw_row* gap)
    void tw_loader_tell_doubt(
        tw_loader* loader, uint32_t source, const tw_row* row, c_bool is_doubted)

cdef dict FED_GAP_REASONS = {
    "lost": TW_GAP_LOST, "restart": TW_GAP_RESTART, "conflict": TW_GAP_CONFLICT,
    "unreadable": TW_GAP_UNREADABLE,
}


@cython.final
cdef class FedLoading(Loading):
    """One thread at a time. It goes by the time that was last given to `set_time`."""

    cdef uint32_t symbol_count
    cdef int64_t now_ns

    def set_time(self, int64_t now_ns):
        self.now_ns = now_ns

    cdef tw_row new_row(self, uint8_t kind, uint32_t symbol, int64_t ts_event) except *:
        cdef tw_row row
        check(TW_OK if symbol < self.symbol_count or symbol == TW_NO_SYMBOL else TW_OUT_OF_RANGE)
        memset(&row, 0, sizeof(tw_row))
        row.kind, row.symbol, row.ts_event = kind, symbol, ts_event
        row.ts_recv = row.ts_proc = self.now_ns
        return row

    def name_symbol(self, bytes name not None):
        """Return its number, or None if the partitions are reserved for other symbols.

        If it cannot be relayed for any other reason, ValueError says why.
        """
        if self.symbol_count == self.loading.loader.config.max_symbols:
            raise ValueError(
                f"{name.decode()} is not relayed: there are more symbols than max_symbols")
        self.loading.complaint[0] = 0
        if not tw_loader_name_symbol(
                self.loading.loader, 0, self.symbol_count, tw_name(name, len(name))):
            if self.loading.complaint[0]:
                raise ValueError(self.loading.complaint.decode("ascii", "backslashreplace"))
            return None
        self.symbol_count += 1
        return self.symbol_count - 1

    def trade(
            self, uint32_t symbol, int64_t ts_event, int64_t ts_recv, int64_t price, int64_t size,
            side):
        cdef tw_row row = self.new_row(TW_ROW_TRADE, symbol, ts_event)
        row.ts_recv, row.price, row.size = ts_recv, price, size
        row.side = (
            <int>TW_SIDE_BUY if side == "buy" else <int>TW_SIDE_SELL if side == "sell" else 255)
        row.trade.order_count = -2**31
        tw_loader_take(self.loading.loader, 0, &row, 1)

    def join_late(self):
        cdef tw_row row = self.new_row(TW_ROW_GAP, TW_NO_SYMBOL, 0)
        row.event = TW_GAP_LATE_JOIN
        tw_loader_take(self.loading.loader, 0, &row, 1)

    def gap(self, uint32_t symbol, str reason not None, int64_t start_ns, int64_t end_ns):
        check_below(symbol, self.symbol_count)
        cdef tw_row row = self.new_row(TW_ROW_GAP, symbol, start_ns)
        row.event, row.span.ts_event_end = FED_GAP_REASONS[reason], end_ns
        tw_loader_tell_gap(self.loading.loader, 0, &row)

    def doubt(self, uint32_t symbol, bint is_doubted):
        check_below(symbol, self.symbol_count)
        cdef tw_row row = self.new_row(TW_ROW_STATUS, symbol, TW_NULL)
        tw_loader_tell_doubt(self.loading.loader, 0, &row, is_doubted)

    def turn(self, bint keeps_up, bint is_tick, bint is_called):
        self.loading.loader.sources[0].keeps_up = keeps_up
        tw_loading_turn(self.loading, self.now_ns, is_tick, is_called)
