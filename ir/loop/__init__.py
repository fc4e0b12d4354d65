"""The loop dialect: structured loops over byte buffers. It is closed: the back ends print all of it."""
