"""Real ranks, under mpiexec."""

import re

import pytest

from parallel.ranks import launch


@pytest.mark.parametrize(
    ("ranks", "cases"),
    [
        (2, "mlp:eager_data mlp:hybrid cnn:data cnn:semi_auto transformer:dynamic"),
        (3, "mlp:propagation cnn:batch_split"),
        (4, "mlp:data mlp:recursive transformer:semi_auto"),
    ],
)
def test_training_gives_the_losses_and_weights_of_one_device(ranks, cases):
    lines = launch(ranks, "train_on_ranks.py", *cases.split()).stdout.splitlines()
    assert [line.split()[:2] for line in lines] == [[case, "matches"] for case in cases.split()]


def test_the_reference_cases_give_the_numbers_of_one_device():
    assert launch(8, "reference_cases.py", "16").stdout.count("matches") == 10


def test_collectives_and_whole_scripts(tmp_path):
    assert launch(3, "by_hand.py", tmp_path).stdout.count("all checks passed") == 3


@pytest.mark.parametrize(
    ("way", "cause"),
    [
        ("exception", r"rank 1 of 2 failed:.*KeyError: 'a bad batch'"),
        ("before init", r"KeyError: 'no such file'"),
        ("death", r"rank 1 died: Killed \(signal 9\)"),
        ("exit", r"rank 1 has ended, but rank 0 needs it for .*failing.py:\d+: all_reduce"),
        ("shapes", r"different programs.* of float32\[[23], 4\], .* of float32\[[23], 4\]"),
        ("constants", r"different programs.* such as a constant"),
        ("branches", r"or took different branches: rank . has .*failing.py:\d+: all_reduce"),
        ("arms", r"or took different branches"),
        ("data", r"takes input 0 whole, but ranks 0 and 1 have different values"),
        ("mask", r"takes a Tensor of shape \[4\] whole, but ranks 0 and 1 have different"),
        ("no init", r"needs a call of communication.init\(\) first"),
        ("launch", r"failing.py:\d+: .* is for 4 devices .* but 2 process\(es\) were launched"),
    ],
)
def test_a_failure_ends_every_rank_with_its_cause(way, cause):
    done = launch(2, "failing.py", way, check=False)
    assert done.returncode
    assert re.search(cause, done.stdout + done.stderr, re.DOTALL), done.stderr
    assert "went on" not in done.stdout
