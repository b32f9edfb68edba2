# Noise that drifts from step to step, by a deviation that follows the schedule.
name: ornstein_uhlenbeck
start: 0.2
end: 0.05
