"""The rivals against which the hypergraph learners are usually measured."""
