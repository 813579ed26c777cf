"""What we measure: fidelity to the source, outcomes, and the figures drawn from them."""
