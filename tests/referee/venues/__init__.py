"""Senders, written from each protocol's own documents."""

from .framings import Mach, Pitch, Xdp
from .iex import Iex
from .itch import Itch
from .mdp3 import Mdp3

DECODED_VENUES = (Itch(), Mdp3(), Iex())
VENUES = (*DECODED_VENUES, Pitch(), Xdp(), Mach())
