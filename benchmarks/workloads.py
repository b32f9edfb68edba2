"""The benchmark's workloads, in terms that every library has."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    agent: str
    width: int
    batch_size: int
    frequency: int = 1
    gradient_steps: int = 1
    envs: int = 1
    rollout_steps: int = 512
    epochs: int = 10
    has_pixels: bool = False  # then `width` is the one dense layer's, after the Nature CNN

    @property
    def env_id(self) -> str:
        if self.has_pixels:
            return "catch:Catch-v0"
        return "CartPole-v1" if self.agent in ("dqn", "ppo") else "Pendulum-v1"

    @property
    def rho(self) -> float:
        return 1.0 if self.agent == "dqn" else 0.005

    @property
    def target_sync_interval(self) -> int:
        return {"dqn": 250, "td3": 2}.get(self.agent, 1)

    @property
    def flops_per_step(self) -> float:
        """Of the matrix products that an update cannot do without, and of acting."""
        width = self.width

        def passes(inputs: int, outputs: int) -> tuple[int, int]:
            forward = 2 * (inputs * width + width * width + width * outputs)
            return forward, 2 * forward - 2 * inputs * width

        if self.has_pixels:
            first = 2 * 20 * 20 * 32 * 4 * 8 * 8  # it needs no gradient for its input
            others = 2 * (9 * 9 * 64 * 32 * 4 * 4 + 7 * 7 * 64 * 64 * 3 * 3 + 7 * 7 * 64 * width)
            return first + others + self.epochs * (2 * first + 3 * others)
        if self.agent == "dqn":
            acting, backward = passes(4, 2)
            update = 2 * acting + backward
        elif self.agent == "ppo":
            (acting, backward), (value, value_backward) = passes(4, 2), passes(4, 1)
            return acting + value + self.epochs * (acting + backward + value + value_backward)
        elif self.agent == "td3":
            (acting, backward), (critic, critic_backward) = passes(3, 1), passes(4, 1)
            update = acting + 2 * (2 * critic + critic_backward) + (acting + backward) / 2 + critic
        else:
            (acting, backward), (critic, critic_backward) = (
                passes(3, 2),
                passes(4, 25 if self.agent == "tqc" else 1),
            )
            update = 2 * acting + backward + 2 * (4 * critic + critic_backward)
        return acting + update * self.batch_size * self.gradient_steps / self.frequency


STEP_SIZE = 1e-3
DISCOUNT = 0.99
CAPACITY = 100_000
WARMUP_STEPS = 256
GRADIENT_LIMIT = 10.0  # DQN and PPO only: the peers' SAC and TD3 do not clip
EPSILON_END, EPSILON_DECAY = 0.05, 1000
ACTION_NOISE = 0.1

WORKLOADS = {
    "dqn-64": Workload("dqn", 64, 64),
    "sac-64": Workload("sac", 64, 100),
    "td3-64": Workload("td3", 64, 100),
    "ppo-64": Workload("ppo", 64, 64),
    "dqn-256": Workload("dqn", 256, 64, frequency=256, gradient_steps=128),
    "sac-256": Workload("sac", 256, 256),
    "tqc-64": Workload("tqc", 64, 100),
    "tqc-256": Workload("tqc", 256, 256),
    "ppo-many": Workload("ppo", 64, 1024, envs=64, rollout_steps=8192, epochs=4),
    "ppo-pixels": Workload("ppo", 512, 256, envs=8, rollout_steps=1024, epochs=4, has_pixels=True),
}


def overrides(workload: Workload, steps: int) -> list[str]:
    """For `rlpipe train`. The peers neither evaluate nor gate, so those are off."""
    values = {
        "agent": workload.agent,
        "env.id": workload.env_id,
        "agent.hidden": f"[{workload.width},{workload.width}]",
        "agent.step_size": STEP_SIZE,
        "agent.discount": DISCOUNT,
        "agent.gradient_limit": GRADIENT_LIMIT if workload.agent in ("dqn", "ppo") else "null",
        "train.steps": steps,
        "train.batch_size": workload.batch_size,
        "eval.every": 0,
        "gate.episodes": 0,
    }
    if workload.agent == "ppo":
        values |= {"agent.rollout_steps": workload.rollout_steps, "agent.epochs": workload.epochs}
        values["env.num_envs"] = workload.envs
        values["agent.target_kl"] = "null"  # so that it makes as many updates as the peers
    else:
        values |= {
            "agent.rho": workload.rho,
            "agent.target_sync_interval": workload.target_sync_interval,
            "replay.capacity": CAPACITY,
            "train.warmup_steps": WARMUP_STEPS,
            "train.frequency": workload.frequency,
            "train.gradient_steps": workload.gradient_steps,
        }
    if workload.has_pixels:
        values |= {"agent.hidden": f"[{workload.width}]", "agent.shared_encoder": True}
    if workload.agent == "dqn":
        values |= {"exploration.end": EPSILON_END, "exploration.decay": EPSILON_DECAY}
    if workload.agent == "td3":
        values |= {"exploration.schedule": "constant", "exploration.start": ACTION_NOISE}
    return [f"{key}={value}" for key, value in values.items()]
