"""A rule for CartPole, with a parameter to sweep.

rlpipe train --config-dir examples/trainers +exp=heuristic
"""


def follow_the_pole(observation, lead=0.5):
    """Pushes toward where the pole will be in `lead` seconds."""
    _, _, angle, turning_speed = observation
    return int(angle + lead * turning_speed > 0)
