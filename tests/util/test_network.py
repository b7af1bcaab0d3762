import pytest

from deepctx.util.network import is_loopback_host


@pytest.mark.parametrize("hostname", ["localhost", "app.localhost", "127.0.0.1", "127.8.0.1", "0.0.0.0", "::1"])
def test_local_names_and_addresses_are_loopback(hostname):
    assert is_loopback_host(hostname)


@pytest.mark.parametrize("hostname", [None, "", "localhost.example", "127.0.0.1.example", "192.0.2.1"])
def test_other_hosts_are_not_loopback(hostname):
    assert not is_loopback_host(hostname)
