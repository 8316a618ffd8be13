"""How often to mention what keeps happening."""


def is_worth_saying(count: int) -> bool:
    """The first 16 times, then the 32nd, the 64th and so on."""
    return count <= 16 or count.bit_count() == 1
