from rlpipe.core.errors import Exit, suggest


def test_the_worst_exit_code():
    order = [1, 2, 4, 75, 3, 0]
    assert [Exit.worst(sorted(order[start:])) for start in range(6)] == order


def test_suggestions():
    assert suggest("cartpol", ["Pendulum", "CartPole"]) == "Did you mean CartPole?"
    assert suggest("x", ["sac", "dqn"]) == "Choose from dqn, sac."
