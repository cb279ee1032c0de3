"""Keeps the old decoders in a process of their own, where a crash or an endless loop is no harm."""

import math
import os
import pickle
import signal
import subprocess
import sys

from sz3_split.arrays import Array, DType, Shape
from sz3_split.errors import DamageError

# A hundred times slower than a sound stream decodes.
_VALUES_A_SECOND = 10**5
_SPARE_SECONDS = 30


class Decoder:
    """For one thread. The process ends with the block, or when its parent dies."""

    def __init__(self) -> None:
        folders = [str(entry) for entry in sys.path if isinstance(entry, str)]
        program = f"import sys; sys.path = {folders!a}; import {__name__} as i; i.serve()"
        self._process = subprocess.Popen(
            [sys.executable, "-c", program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def __enter__(self) -> "Decoder":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()

    def decode(self, compressor: str, stream: bytes, shape: Shape, dtype: DType) -> Array:
        assert self._process.stdin
        assert self._process.stdout
        try:
            pickle.dump((compressor, stream, shape, dtype), self._process.stdin)
            self._process.stdin.flush()
            answer: Array | Exception = pickle.load(self._process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise DamageError("the old decoder crashed on it") from None
        if isinstance(answer, Exception):
            raise answer
        return answer


def serve() -> None:
    # SZ3 prints its complaints to standard output.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    from sz3_split.legacy.decoders import decode_sz3, decode_zfp

    while True:
        compressor, stream, shape, dtype = pickle.load(sys.stdin.buffer)
        signal.alarm(_SPARE_SECONDS + math.prod(shape) // _VALUES_A_SECOND)
        answer: Array | Exception
        try:
            answer = (decode_zfp if compressor == "zfp" else decode_sz3)(stream, shape, dtype)
        except (DamageError, MemoryError) as error:
            answer = error
        signal.alarm(0)
        pickle.dump(answer, answers, protocol=5)
        answers.flush()
