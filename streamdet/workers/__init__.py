"""Where frames are searched. `protocol` says what a pool does; `threads` and `ray` do it."""
