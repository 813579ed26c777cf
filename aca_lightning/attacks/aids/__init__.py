"""What the comparison attacks draw on: other images, and networks other than the victim."""
