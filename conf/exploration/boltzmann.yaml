# Actions by a softmax of their values, at a temperature that follows the schedule.
name: boltzmann
