"""The daemon. A frame's way through it:

    links → receiver → queue → workers (processing) → publisher → links

`app` wires these together; `config` says how.
"""
