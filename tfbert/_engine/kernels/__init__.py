"""Ways to compute a model's costly operations, and the choice among them."""
