# @package _global_
# A plain script, tracked and gated. Run it from the root of the repository.
defaults:
  - override /trainer: script

trainer:
  command: [python, "{here}/examples/trainers/random_search.py", "--seed={seed}", "--steps={steps}"]
  kwargs:
    noise: 0.5
  return_tag: charts/return
  policy_file: policy.onnx
env:
  id: CartPole-v1
train:
  steps: 20000
gate:
  min_return: 195
