"""Frames kept for training: `backlog` holds them, `keeper` judges them, `folder` stores them."""
