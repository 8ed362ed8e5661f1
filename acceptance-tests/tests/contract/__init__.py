"""An operator and the world act at random, and a referee holds each step to what was planned."""
