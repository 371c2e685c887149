"""A script that prints the PCI address of the card that CUDA gives a number.

It has a process of its own, since CUDA reads its environment only once in each.
"""

import ctypes
import sys

if __name__ == "__main__":
    cuda = ctypes.CDLL("libcuda.so.1")
    device = ctypes.c_int()
    address = ctypes.create_string_buffer(32)
    status = (
        cuda.cuInit(0)
        or cuda.cuDeviceGet(ctypes.byref(device), int(sys.argv[1]))
        or cuda.cuDeviceGetPCIBusId(address, len(address), device)
    )
    print(address.value.decode())
    sys.exit(status)
