"""Making and stepping Gymnasium environments, and turning their spaces into arrays."""

from gymnasium import register

_OURS = "rlpipe.envs.builtin"
register("rlpipe/GridWorld-v0", f"{_OURS}.grid_world:GridWorld", max_episode_steps=100)
register("rlpipe/Conversation-v0", f"{_OURS}.conversation:Conversation", max_episode_steps=20)
for _name, _limit in {"CartPoleNoVelocity": 500, "TwinMotorPendulum": 200}.items():
    register(f"rlpipe/{_name}-v0", f"{_OURS}.variants:{_name}", max_episode_steps=_limit)
