"""docs/kernels.md is complete: NumPy that follows it, with none of our code, gets the goldens."""

import math
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
from conftest import ROOT
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, quants

F = np.float32
GOLDENS = dict(map(str.split, (ROOT / "tests/fixtures/kernel_hashes.txt").read_text().splitlines()))


def golden(values):
    digest = 0xCBF29CE484222325
    for byte in np.asarray(values).tobytes():
        digest = (digest ^ byte) * 0x100000001B3 % 2**64
    return digest


class Noise:
    def __init__(self, seed):
        self.state = seed

    def bits(self, *shape):
        values = []
        for _ in range(math.prod(shape)):
            self.state = (self.state * 6364136223846793005 + 1442695040888963407) % 2**64
            values.append(self.state >> 32)
        return np.array(values, np.uint32).reshape(shape)

    def floats(self, span, *shape):
        return self.bits(*shape).view(np.int32).astype(F) * F(2**-31) * F(span)

    def halves(self, *shape):
        b = self.bits(*shape)
        exponent = np.where(b % 61 == 0, 0, 12 + (b >> 8 & 3))
        return (b >> 16 & 0x83FF | exponent << 10).astype(np.uint16).view(np.float16)


def fma(a, b, c):
    """The product is exact in float64. The sum is rounded twice, which these inputs survive."""
    return (np.float64(F(a)) * np.float64(F(b)) + np.float64(F(c))).astype(F)


def chain(pairs):
    total = F(0)
    for a, b in pairs:
        total = fma(a, b, total)
    return total


def rowsum(x, squared=False):
    p = chain((v, v if squared else 1) for v in np.pad(x, (0, -len(x) % 16)).reshape(-1, 16))
    while len(p) > 1:
        p = p[: len(p) // 2] + p[len(p) // 2 :]
    return p[0]


def horner(x, p, *coefficients):
    for c in coefficients:
        p = fma(p, x, c)
    return p


def exp(x):
    clamped = np.clip(F(x), -87, 88)
    n = fma(clamped, float.fromhex("1.715476"), 3 << 22) - F(3 << 22)
    r = fma(n, -float.fromhex("1.7f7d1cp-20"), fma(n, -float.fromhex("1.62e4p-1"), clamped))
    p = horner(r, 1 / 5040, 1 / 720, 1 / 120, 1 / 24, 1 / 6, 1 / 2, 1, 1)
    return np.where(x < -87, F(0), (p.view(np.int32) + (n.astype(np.int32) << 23)).view(F))


def tanh(x):
    e = exp(abs(x) * -2)
    near = np.clip(x, -1, 1)
    series = horner(near * near, 62 / 2835, -17 / 315, 2 / 15, -1 / 3, 1)
    return np.where(abs(x) < 0.25, series * x, np.copysign((1 - e) / (1 + e), x))


def sigmoid(x):
    return 1 / (1 + exp(-x))


def exp64(x):
    x = min(max(x, -700), 700)
    n = round(x / math.log(2))
    r, p = x - n * math.log(2), 1
    for k in range(14, 0, -1):
        p = 1 + p * r / k
    return math.ldexp(p, n)


def log64(x):
    n = math.frexp(x * math.sqrt(2) / 2)[1]
    m, p = math.ldexp(x, -n), 0
    z = (m - 1) / (m + 1)
    for k in range(21, 0, -2):
        p = p * z * z + 1 / k
    return n * math.log(2) + 2 * z * p


def turn(a):
    n = round(a * (2 / math.pi))
    r = a - n * float.fromhex("1.921fb4") - n * float.fromhex("1.4442d18469899p-24")
    c = s = 1
    for k in range(16, 0, -2):
        c = 1 - c * (r * r * (1 / (k * (k - 1))))
        s = 1 - s * (r * r * (1 / (k * (k + 1))))
    s *= r
    return [(c, s), (-s, c), (-c, -s), (s, -c)][n % 4]


def half_at(blocks, at):
    return blocks[:, at : at + 2].copy().view(np.float16).astype(F)


def fields(blocks, first, bits, count, series=256, stride=0):
    """Small numbers from bit `first` on. They lie in series that begin every `stride` bits."""
    i = np.arange(count)[:, None]
    places = first + i // series * stride + i % series * bits + np.arange(bits)
    return F(np.unpackbits(blocks, axis=1, bitorder="little")[:, places] @ (1 << np.arange(bits)))


def k_factors(b):
    scales, minimums = quants.Q4_K.get_scale_min(b[:, 4:16])
    return half_at(b, 0) * scales, half_at(b, 2) * minimums


def q3_scales(b):
    low = np.hstack([b[:, 96:104] & 15, b[:, 96:104] >> 4])
    high = np.hstack([b[:, 104:108] >> shift & 3 for shift in (0, 2, 4, 6)])
    return half_at(b, 108) * (F(low | high << 4) - 32), 0


def iq1_m_scales(b):
    d = np.uint16(fields(b, 396, 4, 4, 1, 16) @ [1, 16, 256, 4096]).view(np.float16)
    return F(d)[:, None] * (2 * fields(b, 384, 3, 16, 4, 16) + 1) / 8, 0


def plain(b):
    return half_at(b, 0), 0


def with_offset(b):
    return half_at(b, 0), -half_at(b, 2)


def odd(unit, *where):
    return lambda b: (half_at(b, 0) * (2 * fields(b, *where) + 1) * unit, 0)


WIDE, IQ2 = [-127, -90, -33, -1, 2, 45, 101, 127], [3, 20, 63]
# For each type: where its float16 factors lie, `s` and `m` as [block][group], and its levels.
TYPES = {
    "f32": ([2], None, None),
    "f16": ([0], None, None),
    "bf16": ([0], None, None),
    "q8_0": ([0], plain, None),
    "q4_0": ([0], plain, None),
    "q5_0": ([0], plain, None),
    "q4_1": ([0, 2], with_offset, None),
    "q5_1": ([0, 2], with_offset, None),
    "q2_K": (
        [80, 82],
        lambda b: (half_at(b, 80) * (b[:, :16] & 15), half_at(b, 82) * (b[:, :16] >> 4)),
        None,
    ),
    "q3_K": ([108], q3_scales, None),
    "q4_K": ([0, 2], k_factors, None),
    "q5_K": ([0, 2], k_factors, None),
    "q6_K": ([208], lambda b: (half_at(b, 208) * b[:, 192:208].view(np.int8), 0), None),
    "iq4_nl": ([0], plain, WIDE),
    "iq4_xs": (
        [0],
        lambda b: (half_at(b, 0) * (fields(b, 32, 4, 8) + 16 * fields(b, 16, 2, 8) - 32), 0),
        WIDE,
    ),
    "iq3_s": ([0], odd(1, 848, 4, 8), [1, 2, 4, 6, 8, 10, 12, 15]),
    "iq3_xxs": ([0], odd(1 / 4, 556, 4, 8, 1, 32), [1, 9, 18, 27, 36, 45, 54, 63]),
    "iq2_s": ([0], odd(1 / 8, 592, 4, 16), IQ2),
    "iq2_xs": ([0], odd(1 / 8, 528, 4, 16), IQ2),
    "iq2_xxs": ([0], odd(1 / 8, 76, 4, 8, 1, 64), IQ2),
    "iq1_m": ([54], iq1_m_scales, [-1, 0, 1]),
    "iq1_s": ([0], odd(1 / 8, 284, 3, 8, 1, 16), [-1, 0, 1]),
}


def random_blocks(count, size, halves_at):
    noise = Noise(count)
    blocks = (noise.bits(count, size) >> 24).astype(np.uint8)
    places = [at + i for at in halves_at for i in (0, 1)]
    blocks[:, places] = noise.halves(count, len(halves_at)).view(np.uint8)
    return blocks


def random_codebook(levels, *shape):
    return F(levels)[Noise(5).bits(*shape) % len(levels)]


def decode(blocks, kind, levels):
    """By the gguf package, with the goldens' codebook in place of the real one."""
    if not levels:
        return quants.dequantize(blocks, kind)
    decoder = getattr(quants, kind.name)
    if kind.name.startswith("IQ4"):
        codebook = patch.object(quants.IQ4_NL, "kvalues", random_codebook(levels, 16))
    else:
        codebook = patch.object(decoder, "grid", random_codebook(levels, 1, 1, *decoder.grid_shape))
    with codebook:
        return decoder.dequantize_blocks(blocks)


MATRIX_OF = np.arange(23) // 12


def quantised_product(q, s, m):
    """`q` is [matrix][row][group][weight], and so are `s` and `m`, with one for all weights."""
    x = Noise(1).floats(1, 23, 1, *q.shape[2:])
    top = abs(x).max(axis=-1, keepdims=True)
    c, t = np.rint(x * (127 / top)), top / 127
    dots = (q[MATRIX_OF] * c).sum(axis=-1, keepdims=True)
    terms = [(dots, s[MATRIX_OF] * t)]
    if m is not None:
        terms.append((m[MATRIX_OF], -t * c.sum(axis=-1, keepdims=True)))
    return chain((a[:, :, g], b[:, :, g]) for g in range(q.shape[2]) for a, b in terms)


def matmul(name):
    kind, (halves_at, factors, levels) = GGMLQuantizationType[name.upper()], TYPES[name]
    blocks = random_blocks(2 * 83 * (3 if factors else 77), GGML_QUANT_SIZES[kind][1], halves_at)
    w = decode(blocks, kind, levels)
    if not factors:
        x, w = Noise(1).floats(1, 23, 1, 77), w.reshape(2, 83, 77)[MATRIX_OF]
        return chain((x[..., k], w[..., k]) for k in range(77))
    s, m = (F(v).reshape(2, 83, -1, 1) for v in np.broadcast_arrays(*factors(blocks)))
    q = np.rint((np.float64(w).reshape(*s.shape[:3], -1) + m) / np.where(s == 0, 1, s))
    return quantised_product(q, s, m if m.any() else None)


def matmul_mxfp4():
    blocks = random_blocks(2 * 83 * 3, 17, []).reshape(2, 83, 3, 17)
    e, codes = np.int32(blocks[..., :1] & 0x87), blocks[..., 1:]
    levels = random_codebook([-15, -7, -2, 0, 1, 4, 9, 15], 16)
    q = levels[np.concatenate([codes & 15, codes >> 4], axis=-1)]
    return quantised_product(q, np.ldexp(F(e > 0), e - 128), None)


def attention(positions, last, heads, kv_heads, key_size, value_size, window=10**6, cap=0):
    noise = Noise(positions)
    queries = noise.floats(4, positions, heads, key_size) * (F(0.125) / F(cap or 1))
    keys, values = (
        noise.halves(positions, kv_heads, size).repeat(heads // kv_heads, axis=1)
        for size in (key_size, value_size)
    )
    outputs = []
    for position in range(positions - last, positions):
        top, total, sums = F(-np.inf), F(0), F(0)
        seen = np.arange(max(0, position + 1 - window), position + 1)
        for chunk in np.unique(seen // 128):
            js = seen[seen // 128 == chunk]
            scores = chain(zip(queries[position].T, keys[js].transpose(2, 0, 1), strict=True))
            scores = tanh(scores) * F(cap) if cap else scores
            its_top = scores.max(axis=0)
            weights = np.zeros((128, heads), F)
            weights[js % 128] = exp(scores - its_top)
            its_sums = chain((weights[j % 128], values[j].T) for j in js)

            lower = exp(-abs(its_top - top))
            old, new = np.where(its_top > top, lower, 1), np.where(its_top > top, 1, lower)
            sums = fma(its_sums, new, sums * old)
            total = fma([rowsum(w) for w in weights.T], new, total * old)
            top = np.maximum(top, its_top)
        outputs.append((sums * (1 / total) + 0).T)
    return outputs


def rope(dims, base=1e4, adjacent=False, yarn=False, sections=None):
    head = Noise(3).floats(1, 48)
    positions = np.reshape([0, 1, 511, 4096, 131071, 1000000, 7, 8], (4 if sections else 1, -1))
    low, high = (dims * log64(32768 / (n * 2 * math.pi)) / (2 * log64(base)) for n in (32, 1))
    low, high = max(0, math.floor(low)), min(dims - 1, math.ceil(high))
    for i in range(dims // 2):
        step, magnitude, axis = exp64(-2 * i / dims * log64(base)), 1, 0
        if yarn:
            kept = 1 - min(max((i - low) / max(0.001, high - low), 0), 1)
            step, magnitude = step / 3 * (kept + 0.25 * (1 - kept)), 1 - 0.1 * log64(0.25)
        if sections:
            j = i % sum(sections)
            axis = j % 3 if j < 3 * sections[j % 3] else 3
        pair = [2 * i, 2 * i + 1] if adjacent else [i, i + dims // 2]
        for position in positions[axis]:
            (x, y), (cos, sin) = head[pair], F(np.multiply(turn(position * step), magnitude))
            head[pair] = x * cos - y * sin, x * sin + y * cos
    return head


def recurrence():
    noise, state = Noise(4), np.zeros((37, 37), F)
    for token in range(9):
        query, key, value, g = noise.floats(0.3, 4, 37)
        decay = exp(g if token % 2 else g[:1])
        error = (value - chain(zip(state, decay * key, strict=True))) * F(0.7)
        state = fma(error, key[:, None], state * decay[:, None])
        out = chain(zip(state, query * (1 / np.sqrt(F(37))), strict=True))
    taps, inputs = noise.floats(1, 4), noise.floats(1, 40)
    convolved = sum(inputs[i : i + 37] * taps[i] for i in range(4))
    goldens = {"delta_step": golden(out) ^ golden(state), "convolve": golden(convolved)}

    state = np.zeros((9, 85), F)
    for _ in range(9):
        x, b, c = np.split(noise.floats(1, 103), [85, 94])
        state = fma(x * F(0.3), b[:, None], state * exp(F([0.3]) * F(-0.7)))
        out = chain(zip(state, c, strict=True))
    return goldens | {"scan_step": golden(out) ^ golden(state)}


Y = Noise(2).floats(8, 1003)
X = Y * F([1 if i % 3 else 2.0 ** (i % 47 - 30) for i in range(1003)])
E = exp(Y * 0.5 - max(Y * 0.5))
CENTRED, G = Y - rowsum(Y) / 1003, np.minimum(X, 7)
OUTPUTS = {
    **{f"matmul_{name}": partial(matmul, name) for name in TYPES},
    "matmul_mxfp4": matmul_mxfp4,
    "attention_prefill": lambda: attention(300, 70, 4, 2, 64, 64),
    "attention_decode": lambda: attention(700, 1, 3, 1, 128, 128),
    "attention_window_cap": lambda: attention(300, 30, 2, 2, 36, 20, window=150, cap=5),
    "add": lambda: X + Y,
    "subtract": lambda: X - Y,
    "multiply": lambda: X * Y,
    "divide": lambda: X / Y,
    "sigmoid": lambda: sigmoid(X) * Y,
    "silu": lambda: X * sigmoid(X) * Y,
    "gelu": lambda: X * sigmoid(1.5957691216 * X * fma(0.044715 * X, X, 1)) * Y,
    "tanh": lambda: tanh(X) * Y,
    "softplus": lambda: F([log64(1 + exp64(x)) if x < 20 else x for x in X.tolist()]) * Y,
    "relu": lambda: np.where(X > 0, X, 0) * Y,
    "clamped_swiglu": lambda: G * sigmoid(1.702 * G) * (np.clip(Y, -7, 7) + 1),
    "layer_norm": lambda: CENTRED * (1 / np.sqrt(rowsum(CENTRED, squared=True) / 1003 + 0.5)),
    "rms_norm": lambda: Y * (1 / np.sqrt(rowsum(Y, squared=True) / 1003 + 0.5)),
    "l2_norm": lambda: Y * (1 / max(np.sqrt(rowsum(Y, squared=True)), 0.5)),
    "softmax": lambda: E * (1 / rowsum(E)),
    "sum": lambda: [rowsum(X), rowsum(Y)],
    "to_halves": lambda: np.clip(X, -65504, 65504).astype(np.float16),
    "rope": lambda: rope(48, adjacent=True),
    "rope_yarn": lambda: rope(48, base=1e6, yarn=True),
    "rope_sections": lambda: rope(32, sections=[6, 5, 4, 0]),
}


@pytest.mark.parametrize("name", OUTPUTS)
def test_the_page_gives_the_golden(name):
    assert golden(OUTPUTS[name]()) == int(GOLDENS[name])


def test_the_page_gives_the_recurrent_goldens():
    assert recurrence() == {
        name: int(GOLDENS[name]) for name in ("delta_step", "convolve", "scan_step")
    }
