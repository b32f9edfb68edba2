from rlpipe.runner.assembly.targets import create


def test_arguments_stay_text_at_any_depth():
    text = r"${oc.env:HOME} \${step}"
    nested = {"_target_": "builtins.dict", "text": text}
    spec = {"_target_": "builtins.dict", "text": text, "list": [text], "nested": nested}
    assert create("key", spec) == {"text": text, "list": [text], "nested": {"text": text}}
