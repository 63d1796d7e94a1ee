"""What turns a fault in a kernel into an exception."""
