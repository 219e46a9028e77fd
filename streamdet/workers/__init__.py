"""Where frames are searched: by `threads`, `processes` or `ray`, as `protocol` says."""
