# No training: gates a policy as a run, to be compared or swept.
name: fixed
