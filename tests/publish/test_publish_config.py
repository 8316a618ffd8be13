"""The [server] and [publish] tables."""

import pytest

from support.publishing import read_tables
from tickweave import InputError


def test_the_default_is_loopback_at_a_tenth_of_a_second(tmp_path):
    config = read_tables({}, tmp_path)
    assert (config.listen, config.interval_seconds) == ("127.0.0.1:8765", 0.1)


def test_paths_count_from_the_folder_and_secrets_are_not_shown(tmp_path):
    (tmp_path / "token").write_text("hunter2\n")
    (tmp_path / "ca.pem").touch()
    nats = {"servers": ["nats://desk:hunter2@127.0.0.1:4222"]}
    config = read_tables({"token_file": "token", "ca": "ca.pem", "nats": nats}, tmp_path)
    assert (config.token, config.ca) == ("hunter2", str(tmp_path / "ca.pem"))
    assert "hunter2" not in repr([config, config.nats])


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"interval": 1}, "did you mean 'interval_seconds'"),
        ({"interval_seconds": 0}, "interval_seconds must be a number from 0.001 to 3600, not 0"),
        ({"interval_seconds": float("nan")}, "interval_seconds"),
        ({"max_connections": True}, "max_connections"),
        ({"listen": "8765"}, "listen must be IP:PORT"),
        ({"listen": "127.0.0.1:65536"}, "listen must be IP:PORT"),
        ({"token": "two\r\nlines"}, "printable ASCII"),
        ({"token": ""}, "printable ASCII"),
        ({"token": "a", "token_file": "b"}, "not both"),
        ({"token_file": "absent"}, "token_file .*absent: No such file"),
        ({"certificate": "absent"}, "certificate .*absent: No such file"),
        ({"key": "key.pem"}, "key needs a certificate"),
        ({"origins": ["example.com"]}, "origins must hold"),
        ({"nats": {"server": []}}, "did you mean 'servers'"),
        ({"nats": {"servers": []}}, "servers"),
        ({"nats": {"servers": ["http://a:hunter2@127.0.0.1"]}}, "not 'http://127.0.0.1'"),
        ({"nats": {"servers": ["nats://127.0.0.1/a"]}}, "set prefix instead"),
        ({"nats": {"servers": ["nats://127.0.0.1"], "prefix": "a.>"}}, "a NATS prefix must"),
    ],
)
def test_a_bad_table_names_the_place_and_the_cause(tmp_path, table, cause):
    with pytest.raises(InputError, match=rf"^\[(publish|server).*{cause}"):
        read_tables(table, tmp_path)
