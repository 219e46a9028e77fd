"""Files and recordings as streams: to detect in, or to play to a daemon."""
