#include "tracker/gap_set.h"

#include "base/hash.h"

enum {
    FIRST_CAPACITY = 32,
    LOWER = 0,
    HIGHER = 1
};

void tw_gap_set_lay_out(tw_gap_set *set, tw_layout *layout, uint32_t limit,
                        tw_allocator allocator) {
    uint32_t capacity = allocator.allocate ? (uint32_t)tw_min(limit, FIRST_CAPACITY) : limit;
    tw_gap_node *nodes = tw_layout_take(layout, (size_t)capacity + 1, sizeof *nodes);
    *set = (tw_gap_set){nodes, nodes, .capacity = capacity, .limit = limit, .allocator = allocator};
}

void tw_gap_set_clear(tw_gap_set *set) {
    set->root = set->free_list = set->used = 0;
}

void tw_gap_set_destroy(tw_gap_set *set) {
    if (set->nodes != set->laid_out)
        tw_release(&set->allocator, set->nodes);
}

static bool grow(tw_gap_set *set) {
    uint32_t capacity = (uint32_t)tw_min(2 * (uint64_t)set->capacity, set->limit);
    if (capacity == set->capacity)
        return false;
    tw_gap_node *nodes = tw_allocate(&set->allocator, ((size_t)capacity + 1) * sizeof *nodes);
    if (!nodes)
        return false;
    memcpy(nodes + 1, set->nodes + 1, set->used * sizeof *nodes);
    tw_gap_set_destroy(set);
    set->nodes = nodes;
    set->capacity = capacity;
    return true;
}

static uint32_t take_node(tw_gap_set *set) {
    uint32_t node = set->free_list;
    if (node)
        set->free_list = set->nodes[node].children[LOWER];
    else if (set->used < set->capacity || grow(set))
        node = ++set->used;
    return node;
}

static bool outranks(uint32_t node, uint32_t other) {
    return tw_hash_salt(node, 0) > tw_hash_salt(other, 0);
}

bool tw_gap_set_insert(tw_gap_set *set, tw_gap gap) {
    uint32_t added = take_node(set);
    if (!added)
        return false;
    tw_gap_node *nodes = set->nodes;
    uint32_t *link = &set->root;
    while (*link && outranks(*link, added))
        link = &nodes[*link].children[gap.first > nodes[*link].gap.first];

    /* The subtree that it displaces is split between its two sides. */
    uint32_t rest = *link;
    uint32_t *sides[2] = {&nodes[added].children[LOWER], &nodes[added].children[HIGHER]};
    nodes[added].gap = gap;
    *link = added;
    while (rest) {
        bool side = nodes[rest].gap.first > gap.first;
        *sides[side] = rest;
        sides[side] = &nodes[rest].children[!side];
        rest = *sides[side];
    }
    *sides[LOWER] = *sides[HIGHER] = 0;
    return true;
}

void tw_gap_set_remove(tw_gap_set *set, uint64_t first) {
    tw_gap_node *nodes = set->nodes;
    uint32_t *link = &set->root;
    while (nodes[*link].gap.first != first)
        link = &nodes[*link].children[first > nodes[*link].gap.first];

    uint32_t removed = *link;
    uint32_t sides[2] = {nodes[removed].children[LOWER], nodes[removed].children[HIGHER]};
    while (sides[LOWER] && sides[HIGHER]) {
        bool side = outranks(sides[HIGHER], sides[LOWER]);
        *link = sides[side];
        link = &nodes[sides[side]].children[!side];
        sides[side] = *link;
    }
    *link = sides[LOWER] | sides[HIGHER];
    nodes[removed].children[LOWER] = set->free_list;
    set->free_list = removed;
}

tw_gap *tw_gap_set_from(const tw_gap_set *set, uint64_t number) {
    tw_gap *lowest = NULL;
    for (uint32_t node = set->root; node;) {
        bool ends_before = set->nodes[node].gap.last < number;
        if (!ends_before)
            lowest = &set->nodes[node].gap;
        node = set->nodes[node].children[ends_before];
    }
    return lowest;
}
