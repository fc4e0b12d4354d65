"""`compile_torch_model` finds the batch axis by trying the module, wherever that is and if there is one."""

import numpy as np
import pytest

import irc_compiler as irc
from irc_compiler.api.inputsets import read_inputset
from support.torch_checks import Calling, normal, torch

nn, DataLoader = torch.nn, torch.utils.data.DataLoader


@pytest.fixture(autouse=True)
def same_weights():
    torch.manual_seed(0)


def assert_close(found, expected):
    expected = expected.detach().numpy()
    assert found.shape == expected.shape
    assert np.square(found - expected).sum() < 0.004 * np.square(expected).sum()


def time_first():
    return Calling(lambda gru, head, x: head(gru(x)[0]), nn.GRU(4, 8), nn.Linear(8, 3))


@pytest.mark.sweep
@pytest.mark.parametrize("shape", [(3, 1, 4), (3, 2, 4), (3, 4)])
def test_time_first_sequences(shape):
    model, items = time_first(), normal(20, *shape)
    q = irc.compile_torch_model(model, list(items))
    assert_close(q(items[0]), model(items[0]))
    assert_close(q(items[:3]), torch.stack([model(x) for x in items[:3]]))


def test_a_batch_axis_that_must_be_added_second():
    def forward(dense, x):
        steps, batch, _ = x.shape
        return dense(x.permute(1, 0, 2).reshape(batch, steps * 4))

    model, items = Calling(forward, nn.Linear(12, 5)), normal(20, 3, 4)
    assert_close(irc.compile_torch_model(model, items)(items), model(items.transpose(0, 1)))


def test_no_batch_axis_survives_saving(tmp_path):
    model, items = nn.Sequential(nn.Linear(6, 3), nn.Softmax(0)), normal(30, 6)
    irc.compile_torch_model(model, DataLoader(items, 7)).save(tmp_path / "q.mlir")
    q = irc.QuantizedModule.load(tmp_path / "q.mlir")
    assert_close(q(items), torch.stack([model(x) for x in items]))
    assert_close(q(items[0]), model(items[0]))


def sample_shapes(model, inputset):
    samples = list(read_inputset(model, inputset)[0])
    return len(samples), *(x.shape for x in samples[0])


@pytest.mark.parametrize(
    ("function", "item", "count", "sample"),
    [
        (lambda x: x.softmax(1), (3, 4), 9, (1, 3, 4)),
        (lambda x: x.sum(1).squeeze(), (3, 4), 9, (1, 3, 4)),
        (lambda x: x.view(1, 12).softmax(1), (3, 4), 9, (1, 3, 4)),
        (lambda x: x / x.abs().max(), (3, 4), 9, (1, 3, 4)),
        (lambda x: torch.mm(x, torch.ones(4, 2)), (3, 4), 27, (1, 4)),
        (lambda x: x.view(1, 4), (3, 4), 27, (1, 4)),
        (lambda x: x.softmax(1).view(4), (1, 4), 9, (1, 4)),
        (lambda x: x.cumsum(0), (3, 4), 9, (3, 4)),
        (lambda x: x.mean(0), (3, 4), 9, (3, 4)),
        (lambda x: x[-1], (3, 1, 4), 9, (3, 1, 4)),
        (lambda x: x - x.mean(0), (4,), 9, (4,)),
        (lambda x: x.softmax(0).view(4), (4,), 9, (4,)),
        (lambda x: torch.mm(x, x.t()), (3, 4), 9, (3, 4)),
        (lambda x: torch.mv(torch.ones(2, 4), x), (4,), 9, (4,)),
    ],
)
def test_what_a_sample_is(function, item, count, sample):
    assert sample_shapes(Calling(function), normal(9, *item)) == (count, sample)


def test_one_item_is_enough_to_tell():
    assert sample_shapes(time_first(), [normal(3, 1, 4)]) == (1, (3, 1, 4))


def test_a_loader_that_collates_in_its_own_way():
    items = normal(8, 3, 4)
    by_time = DataLoader(items, 2, collate_fn=lambda rows: torch.stack(rows, 1))
    assert sample_shapes(time_first(), by_time) == (4, (3, 2, 4))
    assert sample_shapes(nn.Linear(4, 2), DataLoader(items, 3, collate_fn=torch.stack)) == (8, (1, 3, 4))


def test_a_model_that_could_mean_either_is_refused():
    with pytest.raises(irc.IrcError, match="cannot tell whether the model has a batch axis"):
        irc.compile_torch_model(Calling(lambda x: x.softmax(1).view(12)), normal(9, 3, 4))
