"""TFRecord files of `tf.train.Example`, without TensorFlow, which takes seconds to import."""

import struct
from collections.abc import Iterator
from functools import cache
from typing import IO, Any

from google_crc32c import value as crc32c

_HEADER = struct.Struct("<QI")  # a record's length, and the checksum of that
_CHECKSUM = struct.Struct("<I")
# tensorflow/core/example's messages. `feature_lists` is set only in a SequenceExample.
_SCHEMA = """
name: "example.proto" syntax: "proto3"
message_type { name: "Bytes"
  field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_BYTES } }
message_type { name: "Floats"
  field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_FLOAT } }
message_type { name: "Ints"
  field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_INT64 } }
message_type { name: "Feature" oneof_decl { name: "kind" }
  field { name: "bytes_list" number: 1 type_name: "Bytes" oneof_index: 0 }
  field { name: "float_list" number: 2 type_name: "Floats" oneof_index: 0 }
  field { name: "int64_list" number: 3 type_name: "Ints" oneof_index: 0 } }
message_type { name: "Entry"
  field { name: "key" number: 1 type: TYPE_STRING }
  field { name: "value" number: 2 type_name: "Feature" } }
message_type { name: "Features"
  field { name: "feature" number: 1 label: LABEL_REPEATED type_name: "Entry" } }
message_type { name: "Example"
  field { name: "features" number: 1 type_name: "Features" }
  field { name: "feature_lists" number: 2 type: TYPE_BYTES } }
"""


@cache
def example_type() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))


def is_tfrecord(head: bytes) -> bool:
    return len(head) >= _HEADER.size and _HEADER.unpack_from(head)[1] == _checksum(head[:8])


def read_records(stream: IO[bytes], size: int) -> Iterator[bytes]:
    """Raise ValueError where the file, of so many bytes, is damaged."""
    while header := stream.read(_HEADER.size):
        if not is_tfrecord(header):
            raise ValueError("a record's length fails its checksum")
        length, _ = _HEADER.unpack(header)
        record = stream.read(min(length, size))
        if stream.read(_CHECKSUM.size) != _CHECKSUM.pack(_checksum(record)):
            raise ValueError("a record is cut short, or fails its checksum")
        yield record


def as_record(features: dict[str, list[Any]]) -> bytes:
    """Return an Example in its frame. Each feature holds texts, floats or whole numbers."""
    example = example_type()()
    for name, values in features.items():
        feature = example.features.feature.add(key=name).value
        feature.SetInParent()
        if values and isinstance(values[0], str):
            feature.bytes_list.value.extend(value.encode() for value in values)
        elif values and isinstance(values[0], float):
            feature.float_list.value.extend(values)
        elif values:
            feature.int64_list.value.extend(map(int, values))
    record = example.SerializeToString()
    header = _HEADER.pack(len(record), _checksum(struct.pack("<Q", len(record))))
    return header + record + _CHECKSUM.pack(_checksum(record))


def _checksum(content: bytes) -> int:
    """The format's masked CRC-32C."""
    crc = crc32c(content)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
