"""The sparse libraries behind the `loom` dialect."""
