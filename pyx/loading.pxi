# The loader's role on a reactor.


cdef int check_below(size_t index, size_t limit) except -1:
    return check(TW_OK if index < limit else TW_OUT_OF_RANGE)


cdef class Loading:
    """It is set up before the reactor is driven. After that, any thread may read its counters."""

    cdef Reactor owner
    cdef Pages pages
    cdef tw_loading* loading

    def __cinit__(self, Reactor reactor, dict settings, bytes run not None):
        cdef tw_loader_config config = dict(
            settings, source_count=1 if reactor is None else reactor.reactor.config.channel_count)
        cdef tw_source_config fed = tw_source_config(b"", b"", 0, 0, 0, False)
        cdef size_t size = tw_loading_size(&config)
        cdef size_t stores = <size_t>config.partition_count * config.kept_messages
        check(TW_OK if size else TW_INVALID_ARGUMENT)
        self.owner, self.pages = reactor, Pages(size, stores * <size_t>TW_RELAY_TICK_SIZE)
        self.loading = tw_loading_init(
            self.pages.memory, &config, NULL if reactor is None else reactor.reactor, run)
        if reactor is None:
            tw_loader_set_source(self.loading.loader, 0, NULL, &fed)
        else:
            reactor.pages.append(self.pages)  # it must last as long as the reactor can be driven

    def set_source(self, uint32_t index, dict settings not None):
        cdef tw_source_config config = settings
        check(TW_INVALID_ARGUMENT if self.owner is None else TW_OK)
        tw_loader_set_source(
            self.loading.loader, index, self.owner.channel_at(index).handler, &config)

    def set_partition(self, uint32_t index, uint64_t sources, list symbols, list descriptors):
        cdef tw_loader* loader = self.loading.loader
        cdef tw_name name
        check_below(index, loader.config.partition_count)
        check_below(len(descriptors), <size_t>TW_MOST_PATHS + 1)
        loader.partitions[index].sources = sources
        loader.partitions[index].is_reserved = bool(symbols)
        self.loading.paths[index].count = len(descriptors)
        for path, descriptor in enumerate(descriptors):
            self.loading.paths[index].descriptors[<int>path] = descriptor
        for symbol in symbols:
            read_name(symbol, "symbol", NULL, &name)
            check(tw_loader_place(loader, name, index))

    def allow(self, bytes address not None, bytes mask not None):
        check_below(self.loading.network_count, <size_t>TW_MOST_NETWORKS)
        check(TW_OK if len(address) == len(mask) == 16 else TW_INVALID_ARGUMENT)
        cdef tw_network* network = &self.loading.allowed[self.loading.network_count]
        memcpy(network.address, <const char*>address, 16)
        memcpy(network.mask, <const char*>mask, 16)
        self.loading.network_count += 1

    def serve(self, int descriptor, int64_t reply_interval_ns):
        check(TW_STOPPED if self.owner is not None and self.owner.live == NULL else TW_OK)
        check_below(self.loading.server_count, <size_t>TW_MOST_PARTITIONS)
        if self.owner is not None and tw_live_watch(self.owner.live, descriptor):
            raise MemoryError("the system cannot watch another socket")
        self.loading.servers[self.loading.server_count] = descriptor
        self.loading.server_count += 1
        self.loading.reply_interval_ns = reply_interval_ns

    def end(self):
        tw_loading_end(self.loading, tw_platform_now_ns())

    def source_counters(self, uint32_t index):
        check_below(index, self.loading.loader.config.source_count)
        cdef const tw_loader_source* source = &self.loading.loader.sources[index]
        return dict(counters_to_python(SOURCE_COUNTERS, &source.counters), late=source.is_late != 0)

    def partition_counters(self, uint32_t index):
        check_below(index, self.loading.loader.config.partition_count)
        counters = counters_to_python(
            PARTITION_COUNTERS, &self.loading.loader.partitions[index].counters)
        return dict(counters, unsent=self.loading.paths[index].unsent)

    def request_counters(self):
        return {
            "forbidden": self.loading.forbidden, "throttled": self.loading.throttled,
            "bad": self.loading.bad_requests,
        }
