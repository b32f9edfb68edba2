# @package extensions.expert_gate
# Shares the step size among modules. With shrink_inputs, it silences noisy inputs.
enabled: true
