"""Trading a little time for much less RAM, by running layers a few rows at a time."""

PASSES = {"stream-input": "receive:StreamInput", "stream-rows": "stream:StreamRows"}
