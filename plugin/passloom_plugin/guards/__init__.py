"""Run-time checks, as passes. A guard ends the call with a message instead of a crash."""
