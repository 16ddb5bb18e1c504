"""Selection of the features and rows that a learner is trained on."""
