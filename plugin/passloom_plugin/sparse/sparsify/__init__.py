"""From linalg ops on sparse tensors to loops over their stored entries."""
