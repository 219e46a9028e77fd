"""Workers on a Ray cluster.

Only `actor` imports Ray as it loads, and it is imported once `connection.connect` has run.
"""
