"""When each op runs and where its bytes lie, as attributes of the graph."""
