"""The daemon. A frame's way through it:

    links → receiver → queue → workers → publisher → output

`app` wires these together, and `main` runs it as a process.
"""
