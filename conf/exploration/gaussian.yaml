# Noise on each action, with a deviation that follows the schedule.
name: gaussian
start: 0.3
end: 0.1
