"""A frame in, a result out: what the daemon, `detect` and Ray share. Knows no socket.

`settings` say what to look for, `processor` searches one frame on any worker, and `results` turns
a stream's findings, in order, into results with their tracks.
"""
