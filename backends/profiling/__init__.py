"""What each layer of a program costs: time on the host, or emulated instructions and modelled cycles."""
