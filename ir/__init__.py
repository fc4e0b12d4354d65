"""The intermediate representations: types, the graph dialect and the loop dialect."""
