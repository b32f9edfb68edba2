# Any program, unchanged.
name: script
