"""Small runs of every agent and trainer that keep state, as overrides."""

from typing import Any

_SCALED = ("env.normalize_observations=true", "env.normalize_rewards=true")
_SMALL = (
    "train.warmup_steps=100",
    "train.batch_size=16",
    "agent.hidden=[16]",
    "replay.capacity=250",
)
_OWN_AGENTS = {
    "CartPole-v1": ("agent=dqn", "exploration.decay=400"),
    "Pendulum-v1": ("agent=sac",),
    "LunarLander-v3": ("agent=dqn", "exploration.decay=400", *_SCALED),
    "Hopper-v5": ("agent=sac", *_SCALED),
}
_PPO = ("agent=ppo", "agent.rollout_steps=96", "agent.epochs=2", "train.batch_size=32", *_SCALED)
_PIXELS = ("env.id=catch:Catch-v0", "agent.convolutions=[[4,12,12]]", "env.num_envs=2")
_TWO_PROCESSES = ("env.subprocess=true", "env.processes=2")
_ON_POLICY = "n_steps:10,batch_size:10"
_OFF_POLICY = "learning_starts:100,batch_size:16,buffer_size:250,train_freq:5"
_BITS = ("env.id=stable_baselines3.common.envs:BitFlippingEnv", "+env.kwargs.n_bits=4")
_SB3 = {  # the algorithm, its arguments, and the rest
    "PPO": ("PPO", f"{_ON_POLICY},learning_rate:lin_1e-3", "env.id=LunarLander-v3", *_SCALED),
    "A2C": ("A2C", "n_steps:10"),
    "TRPO": ("TRPO", _ON_POLICY),
    "MaskablePPO": ("MaskablePPO", _ON_POLICY, "env.id=Taxi-v4"),
    "RecurrentPPO": (
        "RecurrentPPO",
        f"{_ON_POLICY},n_epochs:2,policy_kwargs:{{lstm_hidden_size:8}}",
    ),
    "DQN": ("DQN", _OFF_POLICY),
    "QRDQN": ("QRDQN", _OFF_POLICY),
    "HER": ("DQN", f"{_OFF_POLICY},replay_buffer_class:HerReplayBuffer", *_BITS),
    "SAC": ("SAC", f"{_OFF_POLICY},use_sde:true", "env.id=Hopper-v5", *_SCALED),
    "TD3": (
        "TD3",
        f"{_OFF_POLICY},action_noise:{{type:ornstein_uhlenbeck,sigma:0.3}}",
        "env.id=Pendulum-v1",
    ),
    **{name: (name, _OFF_POLICY, "env.id=Pendulum-v1") for name in ("DDPG", "TQC", "CrossQ")},
}
CASES = {
    **{
        f"{task}/{backend}": (*_SMALL, *own, f"env.id={task}", f"backend={backend}", "device=cpu")
        for task, own in _OWN_AGENTS.items()
        for backend in ("fused", "torch")
    },
    **{
        f"sb3/{name}/{envs}": (
            *("trainer=sb3", f"trainer.algorithm={algorithm}", f"trainer.kwargs={{{arguments}}}"),
            *(
                "trainer.kwargs.policy_kwargs.net_arch=[16]",
                f"env.num_envs={envs}",
                "device=cpu",
                *rest,
            ),
        )
        for name, (algorithm, arguments, *rest) in _SB3.items()
        for envs in (1, 2)
    },
    "masks": (*_SMALL, "agent=dqn", "env.id=Taxi-v4", "env.action_mask=true"),
    "memory": (*_PPO, "env.id=rlpipe/CartPoleNoVelocity-v0", "agent.memory=8", "env.num_envs=2"),
    "frames": (*_SMALL, "agent=dqn", "agent.n_step=3", *_PIXELS),
    "shared_encoder": (*_PPO, "agent.shared_encoder=true", *_PIXELS),
    "rainbow": (*_SMALL, "agent=rainbow"),
    "mixed": (*_PPO, "env.id=rlpipe/TwinMotorPendulum-v0"),
    "vector/ppo": (*_PPO, "env.num_envs=4", "env.vector=true"),
    "vector/dqn": (*_SMALL, "agent=dqn", "agent.n_step=3", "env.num_envs=4", "env.vector=true"),
    "subprocesses": (*_PPO, "env.id=LunarLander-v3", "env.num_envs=6", *_TWO_PROCESSES),
    "function/module": ("trainer=function", "trainer.target=chaos.cases:network_loop"),
    "function/closure": (
        "trainer=function",
        "trainer.target=chaos.cases:table_loop",
        "env.id=Taxi-v4",
    ),
}


def network_loop(run: Any) -> None:
    """Reports a module after every step, so that checkpoints fall in mid-episode."""
    import torch

    class Greedy(torch.nn.Linear):
        def forward(self, observations: torch.Tensor) -> torch.Tensor:
            return super().forward(observations).argmax(-1)

    env, model = run.make_env(), Greedy(4, 2)
    adam = torch.optim.Adam(model.parameters())
    if run.state:
        model.load_state_dict(run.state["model"])
        adam.load_state_dict(run.state["adam"])
    observation, _ = env.reset()
    while not run.report(model, {"model": model.state_dict(), "adam": adam.state_dict()}):
        values = model.weight @ torch.tensor(observation) + model.bias
        action = int((values + torch.randn(2)).argmax())
        observation, reward, *ends, _ = env.step(action)
        adam.zero_grad()
        (values[action] - reward).square().backward()
        adam.step()
        if any(ends):
            observation, _ = env.reset()


def table_loop(run: Any) -> None:
    """Reports a closure, which no checkpoint can hold."""
    env = run.make_env()
    table = run.state["table"] if run.state else run.rng.random((500, 6))
    cell, _ = env.reset()
    while not run.report(lambda cell: table[cell].argmax(), {"table": table}):
        action = env.action_space.sample()
        after, reward, *ends, _ = env.step(action)
        table[cell, action] = reward + 0.9 * table[after].max()
        cell = env.reset()[0] if any(ends) else after
