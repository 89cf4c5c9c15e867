import numpy as np

from examples.align_scans import align, make_scans

TITLE = "Normals of a 640x480 float32 scan, and ICP"
PEER = "NumPy"
TOLERANCE = 1e-4

inputs = make_scans


def ours(*scans):
    return align(*scans)[1:]


def peer(*scans):
    return align(*scans, la=np.linalg)[1:]
