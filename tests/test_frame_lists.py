"""`encode` and `decode` take a list and give a list, with the bytes of single calls."""

import numpy as np
import pytest

from sz3_split import DamageError, UsageError, decode, encode

from support import same_bits, smooth
from support.frames import unlike_arrays

ARRAYS = unlike_arrays()
FRAMES = [encode(array, error_bound=0.01) for array in ARRAYS]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "keywords",
    [
        {"error_bound": 0.01},
        {"error_bound": 0.01, "effort": "fast", "fill_value": 77, "keep_value": 50},
        {"error_bound": 1e-3, "error_mode": "rel"},
        {"error_bound": 60, "error_mode": "psnr"},
        {"compressor": "lossless"},
    ],
    ids=str,
)
def test_each_frame_is_that_of_a_single_call(keywords, threads):
    arrays = [*ARRAYS, smooth((130, 128, 128)), ARRAYS[0].astype(">f4")]
    frames = encode(arrays, threads=threads, **keywords)
    assert frames == [encode(array, **keywords) for array in arrays]
    assert all(map(same_bits, decode(frames, threads=threads), map(decode, frames)))


def test_frames_of_any_settings_fill_a_list_of_views():
    frames = (*FRAMES, encode(ARRAYS[0], compressor="lossless"), FRAMES[0])
    expected = [decode(frame) for frame in frames]
    outs = [np.zeros((*one.shape, 2), one.dtype)[..., 1] for one in expected]
    outs[-1] = outs[-1].astype(">f4")
    assert all(found is out for found, out in zip(decode(frames, outs), outs, strict=True))
    assert all(
        same_bits(out.astype(one.dtype), one) for out, one in zip(outs, expected, strict=True)
    )


def test_more_frames_than_go_through_the_stages_at_once():
    arrays = list(smooth((2500, 4, 30)))
    assert abs(np.stack(decode(encode(arrays, error_bound=0.5))) - arrays).max() <= 0.5


def test_an_empty_list_gives_one_and_a_list_of_numbers_is_an_array():
    assert encode([], error_bound=1) == decode([]) == []
    for numbers in ([1.5, 2], [[1, 2], [3, 4]], [np.float32(1), np.float32(2)]):
        assert same_bits(decode(encode(numbers, error_bound=0)), np.asarray(numbers))


@pytest.mark.parametrize("damage", [lambda f: f[:-1], lambda f: b"", lambda f: b"x" + f[1:]])
def test_a_damaged_frame_is_named_and_nothing_is_written(damage):
    outs = [np.zeros_like(array) for array in ARRAYS[:3]]
    with pytest.raises(DamageError, match="at index 2"):
        decode([*FRAMES[:2], damage(FRAMES[2])], outs)
    assert not np.any(outs)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: decode(FRAMES[:2], [ARRAYS[0].copy()]), "a list of 2 arrays"),
        (lambda: decode(FRAMES[:2], np.stack(ARRAYS[:2])), "a list of 2 arrays"),
        (lambda: decode(FRAMES[:2], [ARRAYS[0].copy(), ARRAYS[3].copy()]), r"out is \(700,\)"),
        (lambda: decode([FRAMES[0], 5]), "give its bytes"),
        (lambda: encode([ARRAYS[0], np.ones(3, bool)], error_bound=1), "holds bool"),
        (lambda: encode([ARRAYS[0], np.ma.ones(3)], error_bound=1), "lose its mask"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(UsageError, match=words):
        call()
