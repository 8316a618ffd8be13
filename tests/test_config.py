"""The conversion of tables of settings, which every part of the package shares."""

import datetime as dt
from fractions import Fraction
from ipaddress import ip_address
from types import MappingProxyType

import numpy as np
import pytest

from tickweave import Arbiter, Feed, Handler, InputError, TradeStream, Vwap
from tickweave._handler.config import as_table, read_channels

CHANNEL = {"name": "x", "protocol": "mdp3", "lines": ["127.0.0.1:1"]}
SOURCE = {"venue": "coinbase", "symbols": "BTC-USD", "regions": {"a": "ws://127.0.0.1:1"}}


def test_a_program_may_pass_numpy_values_paths_and_generators(tmp_path):
    regions = np.array(["tokyo", "london"] * 20)
    arbiter = Arbiter(np.float32(2), np.int64(7), regions, Fraction(1, 2), monitor=False)
    assert arbiter.get_dedup_cache_stats().max_signatures == 7
    assert [type(name) for name in arbiter.get_regional_health()] == [str, str]
    vwap = Vwap((each for each in np.arange(5, 7)), session_start=dt.time(9, 30))
    assert vwap.get("A", 6).rolling.volume == 0
    place = MappingProxyType({"address": "232.0.0.1:1", "source": ip_address("192.0.2.1")})
    given = {"protocol": "MDP3", "lines": place, "instrument_cache": tmp_path / "cache"}
    [channel] = read_channels(
        [given | {"cme_channel": "310", "attempts": np.uint8(2), "user": None}]
    )
    assert as_table(channel) == {
        "name": "310",
        "protocol": "mdp3",
        "policy": "market",
        "cme_channel": 310,
        "instrument_cache": "cache",
        "lines": ({"address": "232.0.0.1:1", "interface": None, "source": "192.0.2.1"},),
        "attempts": 2,
    }
    assert (channel.user, channel.password) == ("CME", "CME")


@pytest.mark.parametrize(
    ("make", "is_of_type", "words"),
    [
        (lambda: Arbiter(max_signatures="7"), True, "from 1 to 1,000,000,000, not '7'"),
        (lambda: Arbiter(max_signatures=0), False, "from 1 to 1,000,000,000, not 0"),
        (lambda: Arbiter(10**400), False, "ttl_seconds must be a number from"),
        (lambda: Arbiter(monitor=1), True, "monitor must be true or false, not 1"),
        (lambda: Feed([CHANNEL | {"stream": 1.0}]), True, "channel 'x': stream must be an integer"),
        (lambda: Handler([CHANNEL], cpu=-1), False, "cpu must be an integer from 0 to 65,535"),
        (lambda: Handler([CHANNEL], clok="kernel"), False, "did you mean 'clock'"),
        (lambda: Handler([CHANNEL | {"lines": {"adress": ""}}]), False, "did you mean 'address'"),
        (lambda: TradeStream(print, [SOURCE], max_held=1.5), True, "max_held must be an integer"),
    ],
)
def test_only_a_wrong_type_is_also_a_type_error(make, is_of_type, words):
    with pytest.raises(InputError, match=words) as raised:
        make()
    assert isinstance(raised.value, TypeError) == is_of_type


@pytest.mark.parametrize("secret", [271828, ["271828", 1], b"271828", {"key": "271828"}])
@pytest.mark.parametrize(
    "make",
    [
        lambda secret: Handler([CHANNEL | {"password": secret}]),
        lambda secret: Handler([[secret]]),
        lambda secret: TradeStream(print, [SOURCE | {"subscribe": secret}]),
        lambda secret: TradeStream(print, [SOURCE | {"keep_alive": secret}]),
    ],
)
def test_a_secret_of_the_wrong_type_is_not_quoted(make, secret):
    with pytest.raises(TypeError) as raised:
        make(secret)
    assert "271828" not in str(raised.value)


@pytest.mark.parametrize("name", [True, 0.5, 1])
def test_a_name_must_be_text(name):
    with pytest.raises(TypeError, match="source 1: name must be text"):
        TradeStream(print, [SOURCE | {"name": name}])


def test_a_key_that_lacks_its_unit_is_given_one():
    with pytest.raises(InputError, match="did you mean 'cache_age_seconds'"):
        read_channels([CHANNEL | {"cache": 5}])
