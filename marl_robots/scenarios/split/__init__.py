"""One robot whose joints are shared out among several agents."""
