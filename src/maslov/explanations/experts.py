"""Which experts worked on each decision of a trace, and what each added."""

import numpy as np

from maslov.explanations.trace import ActiveExpert
from maslov.model.recording import MixtureRecord, Recording
from maslov.readout.attribution import expert_attributions
from maslov.readout.reader import Anatomy


def active_experts(recording: Recording, anatomy: Anatomy) -> list[list[ActiveExpert]]:
    """For each decision, the largest attribution first. The lists are empty unless the model is a mixture."""
    get = recording.backend.get
    by_decision: list[list[ActiveExpert]] = [[] for _ in range(len(recording))]
    for sublayer in recording.mixtures:
        # Each is [decisions, active experts].
        columns = (
            active_expert_names(recording, sublayer),
            get(sublayer.weights),
            expert_attributions(recording, sublayer, anatomy.towards_token),
            expert_attributions(recording, sublayer, anatomy.along_margin),
        )
        for index, experts in enumerate(by_decision):
            experts += map(ActiveExpert, *(column[index].tolist() for column in columns))
    return [sorted(experts, key=lambda expert: -expert.attribution) for experts in by_decision]


def active_expert_names(recording: Recording, sublayer: MixtureRecord) -> np.ndarray:
    """[decisions, active experts], with any shared expert last."""
    names = np.array([expert.name for expert in recording.sources.experts_in(sublayer.source)], object)
    chosen = recording.backend.get(sublayer.chosen)
    if sublayer.block.mixture.shared_neurons:
        chosen = np.pad(chosen, ((0, 0), (0, 1)), constant_values=len(names) - 1)
    return names[chosen]
