"""A Linux socket filter, in classic BPF, that drops every packet but those of some networks."""

import ctypes
import socket
import struct
from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Network

IpNetwork = IPv4Network | IPv6Network

_SO_ATTACH_FILTER = 26
_LOAD_WORD = 0x20
_AND = 0x54
_JUMP_IF_EQUAL = 0x15
_RETURN = 0x06
_IP_HEADER = 2**32 - 0x100000  # the offset at which a filter finds it
_SOURCE_OFFSETS = {4: 12, 6: 8}  # in that header, by the version of IP
_VERSION_MASK = 0xF0000000
_WHOLE_PACKET = 0xFFFFFFFF


def admit_only(listener: socket.socket, networks: Iterable[IpNetwork]) -> None:
    """Replace the socket's filter. Raises OSError where the system has no such filters."""
    program = [instruction for network in networks for instruction in _admitting(network)]
    program.append(_instruction(_RETURN, 0))
    code = ctypes.create_string_buffer(b"".join(program))
    described = struct.pack("HP", len(program), ctypes.addressof(code))
    listener.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, described)


def _admitting(network: IpNetwork) -> list[bytes]:
    """Return instructions that accept a packet from the network, and fall through for others."""
    words = struct.Struct(f"!{network.max_prefixlen // 32}I")
    masks = words.unpack(network.netmask.packed)
    values = words.unpack(network.network_address.packed)
    comparisons = [(0, _VERSION_MASK, network.version << 28)]
    for number, (mask, value) in enumerate(zip(masks, values, strict=True)):
        comparisons.append((_SOURCE_OFFSETS[network.version] + 4 * number, mask, value))

    program = [_instruction(_RETURN, _WHOLE_PACKET)]
    for offset, mask, value in reversed(comparisons):
        program = [
            _instruction(_LOAD_WORD, _IP_HEADER + offset),
            _instruction(_AND, mask),
            _instruction(_JUMP_IF_EQUAL, value, skipped_otherwise=len(program)),
            *program,
        ]
    return program


def _instruction(operation: int, operand: int, skipped_otherwise: int = 0) -> bytes:
    return struct.pack("HBBI", operation, 0, skipped_otherwise, operand)
