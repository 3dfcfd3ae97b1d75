"""Teams of whole robots in an arena."""
