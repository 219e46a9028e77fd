"""Workers on a Ray cluster, for the daemon and for `detect`.

Only `worker` imports Ray as it loads, and it is imported once `connection.connect` has run.
"""
