"""The intermediate representations: types, the graph dialect and the loop dialect."""

import time

IMPORTED_AT = time.time()
"""This is the first part of the compiler to be imported. Newer source files may not be the code that runs."""
