"""The command line: a file per command, which reads flags, calls an operation and hands on its result.

A command imports what it needs when it runs, so that --help and completion stay quick.
"""
