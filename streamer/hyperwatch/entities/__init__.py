"""What is kept about each host and machine, and the models that judge them."""
