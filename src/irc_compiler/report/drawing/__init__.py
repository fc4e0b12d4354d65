"""The report as one HTML page. Nothing here looks at IR."""
