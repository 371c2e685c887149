"""Keep strangers from a worker's port, where TensorFlow runs the code of any caller.

TensorFlow opens it on every interface, in C++. A thread waits for that socket, and filters it.
"""

import os
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import IPv6Address, ip_address, ip_network
from typing import Any

import psutil

from tfbert._base.console import fail
from tfbert._base.errors import TfbertError
from tfbert._base.socket_filter import IpNetwork, admit_only
from tfbert._base.workers import Cluster

VARIABLE = "TFBERT_WORKER_NETWORKS"
_LOOPBACK = ("127.0.0.0/8", "::1")
_EVERYONE = ("0.0.0.0/0", "::/0")
_SECONDS_UNTIL_IT_LISTENS = 0.001  # between looks
_SECONDS_BETWEEN_LOOKUPS = 0.25


@contextmanager
def closed_to_strangers(cluster: Cluster) -> Iterator[None]:
    """Filter the port that opens while the workers join in this block. The filter then stays."""
    admitted = _given_networks()
    if admitted >= set(map(ip_network, _EVERYONE)):
        yield
        return
    admitted |= _addresses_of(cluster)
    try:
        with socket.socket() as trial:
            admit_only(trial, admitted)
    except OSError as error:
        raise TfbertError(_cannot_filter(error)) from None

    has_joined = threading.Event()
    guard = threading.Thread(target=_guard, args=(cluster, admitted, has_joined), daemon=True)
    guard.start()
    try:
        yield
    finally:
        has_joined.set()
        guard.join()


def _guard(cluster: Cluster, admitted: set[IpNetwork], has_joined: threading.Event) -> None:
    port = int(cluster.address.rpartition(":")[2])
    while True:
        is_last_look = has_joined.is_set()
        try:
            is_listening = _filter(port, admitted)
        except OSError as error:  # the main thread waits in C++, where no exception can reach it
            fail(_cannot_filter(error))
            sys.stderr.flush()
            os._exit(1)
        if is_last_look:
            return
        if is_listening:  # a scheduler may publish a worker's name only once that has started
            admitted |= _addresses_of(cluster)
        has_joined.wait(_SECONDS_BETWEEN_LOOKUPS if is_listening else _SECONDS_UNTIL_IT_LISTENS)


def _filter(port: int, admitted: set[IpNetwork]) -> bool:
    """Filter the port, and cut off any stranger who came first. Return whether it is open."""
    own = [each for each in psutil.Process().net_connections("tcp") if each.laddr[1] == port]
    for connection in own:
        if connection.status == psutil.CONN_LISTEN:
            with _socket_of(connection) as listener:
                admit_only(listener, admitted)
        elif connection.raddr and not _is_among(connection.raddr[0], admitted):
            with suppress(OSError), _socket_of(connection) as stranger:  # it may have left
                stranger.shutdown(socket.SHUT_RDWR)
    return any(connection.status == psutil.CONN_LISTEN for connection in own)


def _socket_of(connection: Any) -> socket.socket:
    return socket.fromfd(connection.fd, connection.family, connection.type)


def _is_among(text: str, networks: set[IpNetwork]) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    return any(address in network for network in networks)


def _given_networks() -> set[IpNetwork]:
    given = os.environ.get(VARIABLE, "").replace(",", " ").split()
    try:
        return {ip_network(each, strict=False) for each in (*_LOOPBACK, *given)}
    except ValueError as error:
        raise TfbertError(f"in {VARIABLE}, {error}. Give networks such as 10.0.0.0/24.") from None


def _addresses_of(cluster: Cluster) -> set[IpNetwork]:
    found: set[IpNetwork] = set()
    for host in {address.rpartition(":")[0].strip("[]") for address in cluster.addresses}:
        with suppress(OSError, UnicodeError):  # its name is not known yet
            answers = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
            found |= {ip_network(str(place[0]).partition("%")[0]) for *_, place in answers}
    return found


def _cannot_filter(error: OSError) -> str:
    return (
        f"cannot close this worker's port to strangers: {error.strerror}. If a firewall does "
        f"that, set {VARIABLE}={','.join(_EVERYONE)}."
    )
