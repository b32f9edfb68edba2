import gymnasium

from rlpipe.runner.assembly.targets import create


def test_arguments_stay_text_at_any_depth():
    text = r"${oc.env:HOME} \${step}"
    nested = {"_target_": "builtins.dict", "text": text}
    spec = {"_target_": "builtins.dict", "text": text, "list": [text], "nested": nested}
    assert create("key", spec) == {"text": text, "list": [text], "nested": {"text": text}}


def test_a_list_becomes_a_tuple_where_one_is_asked_for():
    spec = {"_target_": "gymnasium.wrappers.ReshapeObservation", "shape": [2, 2]}
    env = create("env.wrappers", spec, gymnasium.make("CartPole-v1"))
    assert env.reset(seed=0)[0].shape == (2, 2)
