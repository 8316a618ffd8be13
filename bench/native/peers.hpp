// What a C++ feed handler would write instead: a flat hash map, and a ring that says what to erase.
// It has huge pages, as we do, and no lock, telemetry or gap tracking. It is inlined into its loop.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <boost/unordered/unordered_flat_map.hpp>
#include <vector>

#include "tickweave/tick.h"
extern "C" {
#include "platform.h"
}

template <class Item> struct HugePages {
    using value_type = Item;
    HugePages() = default;
    template <class Other> HugePages(const HugePages<Other> &) {}
    Item *allocate(size_t count) {
        return static_cast<Item *>(tw_platform_reserve(count * sizeof(Item), count * sizeof(Item)));
    }
    void deallocate(Item *items, size_t count) {
        tw_platform_unreserve(items, count * sizeof(Item));
    }
    bool operator==(const HugePages &) const {
        return true;
    }
    bool operator!=(const HugePages &) const {
        return false;
    }
};

struct Key {
    uint64_t sequence_id, price, volume, series;
    bool operator==(const Key &other) const {
        return sequence_id == other.sequence_id && price == other.price && volume == other.volume &&
               series == other.series;
    }
};

struct KeyHash {
    using is_avalanching = void;
    static uint64_t mix(uint64_t left, uint64_t right) {
        unsigned __int128 product = static_cast<unsigned __int128>(left) * right;
        return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
    }
    size_t operator()(const Key &key) const {
        return mix(key.sequence_id ^ 0x9e3779b97f4a7c15, key.price ^ 0xd1b54a32d192ed03) ^
               mix(key.volume ^ 0x8cb92ba72f3d8dd7, key.series ^ 0xa0761d6478bd642f);
    }
};

template <template <class...> class Map> class MapAndRing {
  public:
    MapAndRing(size_t size, int64_t ttl_ns) : ring(size), ttl_ns(ttl_ns) {
        // Churn fills a tight table with tombstones, so it gets room to spare.
        seen.reserve(size + size / 2);
    }

    bool is_first(const tw_tick &tick) {
        Key key{tick.sequence_id, uint64_t(tick.price), uint64_t(tick.volume), tick.series};
        auto [entry, added] = seen.try_emplace(key, tick.receipt_ns);
        if (!added && tick.receipt_ns - entry->second < ttl_ns)
            return false;
        entry->second = tick.receipt_ns;
        seen.erase(ring[next]);
        ring[next] = key;
        next = next + 1 == ring.size() ? 0 : next + 1;
        return true;
    }

  private:
    Map<Key, int64_t, KeyHash, std::equal_to<Key>, HugePages<std::pair<const Key, int64_t>>> seen;
    std::vector<Key, HugePages<Key>> ring;
    size_t next = 0;
    int64_t ttl_ns;
};

using BoostPeer = MapAndRing<boost::unordered_flat_map>;
using AbseilPeer = MapAndRing<absl::flat_hash_map>;
