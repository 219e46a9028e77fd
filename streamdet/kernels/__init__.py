"""The compiled loops that the stages of detection share. They know arrays, and no bank."""
