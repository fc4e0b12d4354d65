"""Each way of writing an op, against PyTorch. Every case returns many results, since export is slow."""

import functools
import itertools
import math

import pytest

from irc_compiler.frontends.torch import import_module
from support.backends import assert_same, run_on
from support.torch_checks import Calling, arrays, assert_agrees, expected, normal, torch
from support.torch_models import randomized

nn, F = torch.nn, torch.nn.functional
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
CASES = {}
IMAGE, LINE, VOLUME, TOKENS = (2, 4, 7, 6), (2, 4, 11), (2, 4, 5, 4, 6), (2, 5, 8)
BOTH = (False, True)


def case(*shapes):
    """For a function that yields results from inputs of these shapes."""

    def register(function):
        CASES[function.__name__] = lambda: Calling(lambda *xs: list(function(*xs))), shapes
        return function

    return register


def layers(shape):
    """For a function that lists modules, each of which is applied to the input."""

    def register(function):
        def apply(*given):
            return [layer(given[-1].clone()) for layer in given[:-1]]

        CASES[function.__name__] = lambda: randomized(Calling(apply, *function())), [shape]
        return function

    return register


@layers(IMAGE)
def convolutions():
    yield nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 2), (1, 2), 2, bias=False)
    yield nn.Conv2d(4, 8, 3, groups=4, padding="valid")
    yield nn.Conv2d(4, 3, (4, 2), padding="same", dilation=(1, 3))
    yield from (nn.Conv2d(4, 3, 3, 2, (2, 1), padding_mode=m) for m in ("reflect", "replicate", "circular"))
    yield nn.ConvTranspose2d(4, 6, (3, 2), (2, 3), (1, 0), (1, 2), 2, dilation=(2, 1))
    yield nn.ConvTranspose2d(4, 3, 2, 2, bias=False)
    yield nn.Conv3d(2, 3, 2)  # no batch axis


@layers(LINE)
def one_dimension():
    yield from (nn.Conv1d(4, 6, 3, 2, 2, 2, 2), nn.Conv1d(4, 4, 4, padding="same"), nn.Conv2d(2, 3, 2))
    yield from (nn.ConvTranspose1d(4, 6, 3, 2, 1, 1, 2), nn.BatchNorm1d(4), nn.Linear(11, 3, bias=False))
    yield from (nn.MaxPool1d(3, 2, 1, 2, ceil_mode=True), nn.AvgPool1d(4, 3, 1, ceil_mode=True))
    yield from (nn.AdaptiveAvgPool1d(4), nn.AdaptiveMaxPool1d(3), nn.MaxPool2d(2), nn.LPPool1d(2, 3))
    yield from (nn.Upsample(scale_factor=1.7), nn.Upsample(17, mode="linear"), nn.ReflectionPad1d((3, -1)))


@layers(VOLUME)
def three_dimensions():
    yield from (nn.Conv3d(4, 6, (3, 2, 3), (2, 1, 2), 1, (2, 1, 1), 2), nn.BatchNorm3d(4))
    yield nn.ConvTranspose3d(4, 2, 3, 2, 1, 1, 2)
    yield from (nn.MaxPool3d(2, ceil_mode=True), nn.AvgPool3d(3, 2, 1, True), nn.AdaptiveAvgPool3d((2, 2, 4)))
    yield from (nn.Upsample(scale_factor=2), nn.Upsample((3, 7, 8), mode="trilinear"))


@layers(IMAGE)
def pools():
    for ceil, (size, stride, padding) in itertools.product(BOTH, [(2, None, 0), (3, 2, 1), ((2, 3), 3, 1)]):
        yield nn.MaxPool2d(size, stride, padding, ceil_mode=ceil)
        yield from (nn.AvgPool2d(size, stride, padding, ceil, count) for count in BOTH)
        yield nn.AvgPool2d(size, stride, padding, ceil, False, divisor_override=5)
    yield nn.MaxPool2d(2, 1, 1, dilation=2)
    for size in (1, (7, 3), (3, 4), (None, 1), (9, 12)):
        yield from (nn.AdaptiveAvgPool2d(size), nn.AdaptiveMaxPool2d(size))


@layers(IMAGE)
def norms():
    yield from (nn.BatchNorm2d(4, 0.1), nn.BatchNorm2d(4, affine=False))
    yield nn.BatchNorm2d(4, track_running_stats=False)
    yield from (nn.LayerNorm(6), nn.LayerNorm((7, 6), 0.1, bias=False), nn.LayerNorm(6, 1e-3, False))
    yield from (nn.GroupNorm(2, 4), nn.InstanceNorm2d(4), nn.InstanceNorm2d(4, 0.1, 0.1, True, True))
    yield from (
        nn.RMSNorm(6),
        nn.LocalResponseNorm(3),
        nn.utils.parametrizations.weight_norm(nn.Linear(6, 2)),
    )


@layers(IMAGE)
def activation_modules():
    for inplace in BOTH:
        yield from (kind(inplace) for kind in (nn.ReLU, nn.ReLU6, nn.SiLU, nn.Hardswish, nn.Hardsigmoid))
        yield from (nn.LeakyReLU(0.3, inplace), nn.Hardtanh(0, 0.5, inplace), nn.ELU(0.7, inplace))
        yield from (nn.Dropout(0.5, inplace), nn.Dropout2d(0.5, inplace), nn.RReLU(inplace=inplace))
    yield from (nn.PReLU(), nn.PReLU(4), nn.Sigmoid(), nn.Tanh(), nn.GELU(), nn.GELU("tanh"), nn.Identity())
    yield from (nn.Softmax(1), nn.LogSoftmax(-1), nn.Softmin(2), nn.Softplus(), nn.Softplus(2, 1), nn.SELU())
    yield from (nn.CELU(0.5), nn.Mish(), nn.GLU(1), nn.Softsign(), nn.LogSigmoid(), nn.Threshold(0.1, 2))
    yield from (nn.Hardshrink(), nn.Softshrink(), nn.Tanhshrink(), nn.Hardtanh(), nn.AlphaDropout())


@layers(IMAGE)
def resizing():
    for size in ({"scale_factor": 2}, {"scale_factor": (1.1, 2.1)}, {"size": (4, 13)}, {"size": 1}):
        yield from (nn.Upsample(**size, mode=mode) for mode in ("nearest", "nearest-exact", "area"))
        for mode, corners in itertools.product(("bilinear", "bicubic"), BOTH):
            yield nn.Upsample(**size, mode=mode, align_corners=corners)
    yield nn.Upsample(scale_factor=1.6, mode="bilinear", recompute_scale_factor=True)
    yield Calling(lambda x: F.interpolate(x, (3, 4), mode="bilinear", antialias=True))
    yield from (nn.PixelShuffle(2), nn.Sequential(nn.ZeroPad2d((0, 0, 1, 0)), nn.PixelUnshuffle(2)))
    yield from (nn.ChannelShuffle(2), nn.Unfold(2, padding=1, stride=2))


@case(IMAGE, (4, 1, 6))
def arithmetic(x, y):
    yield from (x + y, x - y, x * y, x / y, 2 + x, 2 - x, 3 * x, 2 / x, x / 3, -x, abs(x), x // 0.7, x % -0.7)
    yield from (torch.add(x, y, alpha=2), x.sub(y, alpha=0.5), torch.rsub(x, y, alpha=3), x.add(2, alpha=3))
    yield from (torch.div(x, y, rounding_mode=mode) for mode in (None, "floor", "trunc"))
    yield from (torch.multiply(x, y), torch.subtract(x, y), torch.true_divide(x, y), x.fmod(0.7), x.square())
    yield from (
        x**2,
        x**3,
        x.abs() ** 0.5,
        x.abs() ** -0.5,
        x.abs() ** y,
        2**x,
        torch.max(x, y),
        x.minimum(y),
    )
    yield from (
        x.clamp(-0.5, 1),
        x.clamp(min=0),
        x.clip(max=y),
        x.clamp(1, -1),
        x.clamp_min(y),
        x.lerp(y, 0.3),
    )
    yield from (x.exp(), x.abs().log(), x.sin(), x.erf(), x.floor(), x.round(), x.round(decimals=1), x.sign())
    yield from (x.relu(), torch.sigmoid(x), x.tanh(), F.relu6(x), F.prelu(x, torch.tensor([0.2])), x.frac())
    yield from (torch.addcmul(x, x, y, value=2), x.log().nan_to_num(1.0), x.atan2(y), x.logaddexp(y))
    yield x + torch.ones(3, 1, 1, 1, 1).expand(3, 2, 4, 7, 6)


@case((3, 5), (5,))
def types_and_logic(x, y):
    i, j = (x * 9).long(), (y.abs() * 3).int() + 1
    yield from (
        i + j,
        i * 0.5,
        i / j,
        i // j,
        i % j,
        i.div(j, rounding_mode="trunc"),
        i.clamp(-2.5, 3),
        i.relu(),
    )
    yield from (i & j, i | 3, i ^ j, ~i, i << 2, i >> 1, i.to(torch.uint8) + 200, i.float(), x.double() + y)
    a, b = x > y, x <= 0
    yield from (
        a,
        b,
        x >= y,
        x < 1,
        i == j,
        i != 0.5,
        a & b,
        a | b,
        ~a,
        a + b,
        a * b,
        a * x,
        a.logical_xor(x),
    )
    yield from (
        torch.where(a, x, 0),
        torch.where(a, 1, y),
        x.masked_fill(b, -math.inf),
        x.type_as(i),
        x.bool(),
    )
    yield from (a.any(), a.all(1), a.sum(0), x.log().isnan(), x.isfinite(), x.isinf(), torch.isclose(x, y))
    yield from (torch.equal(x, x + 0), x.equal(x + 1), torch.equal(x, y), torch.eq(x, y), x.size(1))
    yield from (torch.zeros_like(x), x.new_ones(2) * y[0], torch.full_like(i, 3), torch.arange(5) + x)


@case(IMAGE)
def reductions(x):
    yield from (
        x.mean(),
        x.mean((2, 3), True),
        x.sum(-1),
        x.sum([]),
        x.sum(1, dtype=torch.float64),
        x.prod(0),
    )
    yield from (x.amax((0, 2)), x.amin(1, True), x.max(), x.max(1), x.min(2, keepdim=True), x.cumsum(1))
    yield from (x.argmax(), x.argmax(1), x.argmin(-1, True), x.argmax(keepdim=True), x.argsort(1))
    yield from (x.topk(3), x.topk(2, 1, largest=False), x.sort(2, descending=True), x.logsumexp(1))
    yield from (x.var(), x.std(1), x.var((1, 2), False, True), x.std(-1, correction=2), torch.var_mean(x, 1))
    yield from (x.norm(dim=1), x.norm(1), F.normalize(x), F.cosine_similarity(x, x + 1), x.softmax(0))


@case(IMAGE)
def shapes(x):
    yield from (x.flatten(), x.flatten(1, 2), x.view(x.size(0), -1), x.reshape(-1, 3), x.unflatten(1, (2, 2)))
    yield from (
        x.unsqueeze(-1),
        x[:1].squeeze(),
        x[:1, :1].squeeze(1),
        x[:1, :1].squeeze((0, 1)),
        x.squeeze(2),
    )
    yield from (
        x.permute(0, 2, -1, 1),
        x.transpose(1, -1).contiguous().view(-1),
        x.mT,
        x[0, 0].t(),
        x[0, 0].T,
    )
    yield from (x.movedim(1, 3), x.split(3, 2), x.split([1, 0, 3], 1)[::2], x.chunk(4, 2), x.unbind(1))
    yield from (x.tensor_split(3, 2), x.narrow(2, 1, 3), x.flip(1, 3), x.roll((1, -2), (2, 3)), x.roll(5))
    yield from (torch.cat([x, x[:, :0], x[:, 1:]], -3), torch.stack([x, -x], -1), torch.hstack([x, x]))
    yield from (x[:, :1].expand(3, -1, 5, -1, -1), x.repeat(2, 1, 2, 1, 3), x.repeat_interleave(2, 1))
    yield from (x.tril(), x.triu(1), x.diagonal(1, 2, 3), x.unfold(2, 3, 2), x.tile(2), x.detach(), x)
    yield from (F.pad(x, (1, 2, -1, 3), value=1.5), F.pad(x, (0, 0, 0, 0, 1, 1)), x.rot90(1, (2, 3)))
    yield from (F.pad(x, (4, -2, 2, 3), mode) for mode in ("reflect", "replicate", "circular"))
    yield x.contiguous(memory_format=torch.channels_last).to("cpu")


@case(IMAGE)
def indexing(x):
    best, mask = x[0, 0].argmax(1), torch.tensor([True, False, True, True])
    yield from (x[1], x[-1, 2, -3, 0], x[..., 1::2], x[:, None, -3:-1], x[:, [3, 0, -1]], x[:, mask])
    yield from (
        x[[0, 1], :, [2, -1]],
        x[:, :, torch.arange(7), best],
        x[..., best - 6],
        x[:, [[0], [1]], [2, 3]],
    )
    yield from (x.index_select(3, best), x.gather(1, x.argmax(1, True)), x.take_along_dim(x.argsort(2), 2))
    yield from (F.embedding(best, x[0, 0], padding_idx=0), F.one_hot(best, 6), x.take(best))
    yield from (x.scatter(1, x.topk(2, 1).indices, 0.0), torch.zeros_like(x).scatter_(1, *x.topk(2, 1)[::-1]))


@case(IMAGE)
def updates_in_place(x):
    y = x.clone()
    row, flat = y[0], y.view(-1)
    y[:, 1:3, 2:5] *= 2
    yield row.clone()
    y[..., ::2] = 1.5
    y.transpose(2, 3)[1, 0].add_(x[0, 0].t(), alpha=2).relu_()
    y[:, [0, 3]] = x[:, :2]
    y[:, [1, 2]] += 1
    y[y < -1] = 9
    flat[5:20].zero_()
    yield from (y, row, flat)
    z = torch.zeros(3, 6)
    before, last = z + x[0, 0, 0], z[2]
    for i in range(3):
        z[i, i:] = x[0, 0, i, i:]
    z += 1
    yield from (before, z, last)
    copy = x.transpose(1, 2).reshape(-1)  # not a view, so x stays as it is
    yield from (copy.mul_(2).clamp_(-1, 1).unsqueeze_(0), x + 0, torch.add(x, 1, out=torch.empty(IMAGE)))
    F.dropout(x, training=False).sigmoid_()  # which is x itself
    yield x


@case(TOKENS, (8, 3), (8,))
def products(x, w, v):
    known = torch.arange(24.0).reshape(8, 3).sin()
    yield from (
        x @ w,
        x @ known,
        known.T @ x.mT,
        x @ v,
        v @ w,
        v @ v,
        x @ x.mT,
        torch.bmm(x.mT, x),
        w.T.mv(v),
    )
    yield from (F.linear(x, w.T, v[:3]), F.linear(v, known.T), F.linear(x, v), torch.outer(v, v), x[0].mm(w))
    yield from (torch.addmm(v[:3], x[0], w, beta=2, alpha=3), torch.addmm(known[0], x[0], known))
    yield from (torch.baddbmm(v[:5], x, x.mT, beta=0.5), torch.einsum("bid,bjd->bij", x, x))
    yield torch.tensordot(x, w, 1)


@case((2, 4, 5, 8), (2, 4, 6, 8), (5, 6))
def attention(q, k, bias):
    attend, blind = F.scaled_dot_product_attention, torch.ones(5, 6, dtype=torch.bool).tril(-1)
    yield from (attend(q, k, -k), attend(q, k, k, is_causal=True), attend(q, k, k[..., :3], scale=0.2))
    yield from (attend(q, k, k, mask) for mask in (bias, bias > 0.8, blind))
    yield from (attend(q, k[:, :2], k[:, 2:], enable_gqa=True), attend(q[0, 0], k[0, 0], k[0, 1]))


@layers(TOKENS)
def transformers():
    def causal():
        return nn.Transformer.generate_square_subsequent_mask(5)

    def attending(settings, call):
        return Calling(call, nn.MultiheadAttention(8, 2, 0.1, **settings))

    yield attending({}, lambda m, x: m(x, x, x))
    yield attending({"batch_first": True}, lambda m, x: m(x, x, x, x[..., 0] > 1, False, causal() < 0))
    yield attending({"batch_first": True}, lambda m, x: m(x, x, x, None, True, causal(), False, True))
    extras = {"add_bias_kv": True, "add_zero_attn": True, "kdim": 3, "vdim": 4, "bias": False}
    yield attending(extras, lambda m, x: m(x, x[..., :3], x[..., 4:]))
    block = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, norm_first=True)
    yield Calling(lambda m, x: m(x, causal(), is_causal=True), nn.TransformerEncoder(block, 2))
    yield Calling(lambda m, x: m(x, x * 2), nn.TransformerDecoderLayer(8, 2, 16))
    yield Calling(lambda m, x: m(x.argmax(-1)), nn.Embedding(8, 3, padding_idx=1))


@layers((3, 2, 4))
def recurrent():
    yield from (nn.LSTM(4, 3, bidirectional=True), nn.GRU(4, 3, batch_first=True), nn.RNN(4, 3))
    yield Calling(lambda m, x: m(x[0]), nn.LSTMCell(4, 3))


@case((3, 4))
def nested_graphs(x):
    with torch.no_grad():
        y = x.sin() + 1
    yield y * 2
    yield from (torch.cond(z.sum() > 0, torch.cos, lambda t: t * 2, (z,)) for z in (x, -x))


@functools.cache
def prepared(name):
    make, input_shapes = CASES[name]
    model, inputs = make(), tuple(normal(*shape, seed=seed) for seed, shape in enumerate(input_shapes))
    return model, inputs, import_module(model, inputs)


@pytest.mark.sweep
@pytest.mark.parametrize("name", CASES)
def test_interpreted(name):
    model, inputs, module = prepared(name)
    assert_agrees(model, *inputs, module=module)


# Both back ends print the same loops, and a sanitised build is slow.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "target"), [(n, "host") for n in CASES] + [(n, "c") for n in list(CASES)[::3]]
)
def test_compiled(name, target):
    model, inputs, module = prepared(name)
    assert_same(run_on(module, target, arrays(inputs)), expected(model, inputs), 1e-4)
