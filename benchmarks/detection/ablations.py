"""The model with one part switched off."""

from hyperwatch_models.stream.parameters import Parameters

ABLATIONS = {
    "Propagation": Parameters(propagation=False),
    "Isolation weights": Parameters(isolation_weights=False),
    "Similarity weights": Parameters(similarity_weights=False),
    "Similarity as evidence": Parameters(similarity=False),
    "Isolation hyperedges": Parameters(edge_weights=(0, 1 / 3, 2 / 3)),
    "Neighbour hyperedges": Parameters(edge_weights=(1 / 3, 0, 2 / 3)),
    "Label hyperedges": Parameters(edge_weights=(0.5, 0.5, 0)),
    "The isolation score": Parameters(without_evidence=("Isolation",)),
    "Changes": Parameters(without_evidence=("Change",)),
    "Drift": Parameters(without_evidence=("Drift",)),
    "The burst score": Parameters(without_evidence=("Burst",)),
    "Carrying scores over": Parameters(carry=0),
}
CREDULOUS = Parameters(label_noise=False)
