"""The oracle study trains each design on toy problems whose exact solutions are known."""
