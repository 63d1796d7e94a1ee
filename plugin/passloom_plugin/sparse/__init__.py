"""The sparse compiler's passes and the storage model that they share."""
