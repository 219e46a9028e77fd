"""The daemon. A frame's way through it:

    links → receiver → queue → workers → publisher → links

`app` wires these together, and `main` runs it as a process.
"""
