"""Importing this parses the source for the cache's keys, so that each process forked from this one need not."""

from deconfound.sweep.code import require_unedited

require_unedited()
