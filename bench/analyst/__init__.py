"""The `analyst` workload: ordinary queries, in the several ways that people write them.

Every engine holds the same rows, sorted by series and time and with no copies. Loads are not timed.
"""
