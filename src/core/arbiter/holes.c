#include "arbiter/holes.h"

void tw_holes_lay_out(tw_holes *holes, tw_layout *layout, uint32_t capacity, uint64_t seed) {
    *holes = (tw_holes){.capacity = capacity, .salt = seed};
    holes->places = tw_layout_take(layout, (size_t)capacity + 1, sizeof *holes->places);
}

static uint64_t priority(const tw_holes *holes, uint32_t place) {
    return tw_hash_salt(holes->salt, place);
}

static bool lies_below(const tw_hole *hole, uint32_t numbering, uint64_t id) {
    return hole->numbering != numbering ? hole->numbering < numbering : hole->last < id;
}

const tw_hole *tw_holes_from(const tw_holes *holes, uint32_t numbering, uint64_t id) {
    const tw_hole *found = NULL;
    for (uint32_t place = holes->root; place;) {
        const tw_hole *hole = &holes->places[place];
        bool is_below = lies_below(hole, numbering, id);
        found = is_below ? found : hole;
        place = is_below ? hole->above : hole->below;
    }
    return found && found->numbering == numbering ? found : NULL;
}

/* Places break ties, so that every hole has exactly one path from the root. */
static bool precedes(const tw_hole *hole, const tw_hole *other) {
    if (hole->numbering == other->numbering && hole->last == other->last)
        return hole < other;
    return lies_below(hole, other->numbering, other->last);
}

static uint32_t *link_towards(tw_holes *holes, uint32_t from, const tw_hole *hole) {
    tw_hole *parent = &holes->places[from];
    return precedes(parent, hole) ? &parent->above : &parent->below;
}

/* The hole's two subtrees are merged into its place. */
void tw_holes_remove(tw_holes *holes, const tw_hole *hole) {
    uint32_t place = (uint32_t)(hole - holes->places), *link = &holes->root;
    while (*link != place)
        link = link_towards(holes, *link, hole);
    uint32_t below = hole->below, above = hole->above;
    while (below && above) {
        if (priority(holes, below) > priority(holes, above)) {
            *link = below;
            below = *(link = &holes->places[below].above);
        } else {
            *link = above;
            above = *(link = &holes->places[above].below);
        }
    }
    *link = below ? below : above;
    holes->places[place].numbering = 0;
}

static uint32_t take_place(tw_holes *holes) {
    holes->has_wrapped |= holes->newest == holes->capacity;
    holes->newest = holes->newest % holes->capacity + 1;
    if (holes->has_wrapped && holes->places[holes->newest].numbering) {
        tw_holes_remove(holes, &holes->places[holes->newest]);
        holes->has_lost_any = true;
    }
    return holes->newest;
}

/* The subtree that the hole replaces is split into its two. */
void tw_holes_add(tw_holes *holes, tw_hole added) {
    uint32_t place = take_place(holes), *link = &holes->root;
    tw_hole *hole = &holes->places[place];
    *hole = added;
    while (*link && priority(holes, *link) > priority(holes, place))
        link = link_towards(holes, *link, hole);
    uint32_t rest = *link, *below = &hole->below, *above = &hole->above;
    *link = place;
    while (rest) {
        if (precedes(&holes->places[rest], hole)) {
            *below = rest;
            rest = *(below = &holes->places[rest].above);
        } else {
            *above = rest;
            rest = *(above = &holes->places[rest].below);
        }
    }
    *below = *above = 0;
}
