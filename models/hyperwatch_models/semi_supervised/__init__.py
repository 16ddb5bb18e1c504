"""Learners that use unlabelled rows beside the labelled ones."""
