"""The fitted classifier: its networks and its linear model, and how their votes add up."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from recurra.data.text.pipeline import TextPipeline
from recurra.data.text.ragged import scoring_batches
from recurra.data.text.splitting import Tokens
from recurra.tasks.classify.network import ClassifierNetwork, Shape
from recurra.tasks.classify.tally import SCORING_FLOATS, Tally
from recurra.tasks.classify.tally import Encoded as Encoded
from recurra.training import on_device


@dataclass
class Voters(Tally):
    networks: list[ClassifierNetwork] = field(default_factory=list)
    counted: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # keys of the texts in `evidence`

    @property
    def threads(self) -> int:
        return torch.get_num_threads()

    def inputs(
        self, network: ClassifierNetwork, texts: Encoded, rows: np.ndarray, own: np.ndarray | None = None
    ) -> list[Tensor]:
        """One batch as the network's arguments, on the CPU. `own` is what these texts put into the counts."""
        ids = texts.ids.take(rows)
        inputs = [ids.padded().astype(np.int64), ids.lengths]
        if network.shape.evidence_size:
            assert self.evidence and texts.ngrams
            inputs.append(self.evidence.features(texts.ngrams, rows, own))
        return [torch.from_numpy(array) for array in inputs]

    @torch.no_grad()
    def network_logits(self, network: ClassifierNetwork, texts: Encoded, rows: np.ndarray) -> np.ndarray:
        shape = network.shape
        floats_per_token = shape.embedding_size + shape.evidence_size + 2 * shape.hidden_size
        logits = np.empty((len(rows), shape.outputs), np.float32)
        for batch in scoring_batches(texts.ids.lengths[rows], SCORING_FLOATS // floats_per_token):
            inputs = on_device(self.inputs(network, texts, rows[batch]), network.output.weight.device)
            logits[batch] = network(*inputs).float().cpu().numpy()
        return logits

    def votes(self, texts: Encoded, rows: np.ndarray) -> np.ndarray:
        """(rows, outputs, voters): each network, the linear model, and a constant for a bias."""
        votes = [self.network_logits(network, texts, rows) for network in self.networks]
        if self.linear and texts.ngrams is not None:
            votes.append(self.linear.margins(texts.ngrams, rows))
        return np.stack([*votes, np.ones_like(votes[0])], axis=2)

    def usual_factors(self) -> np.ndarray:
        networks = len(self.networks)
        return np.array([0.6 / networks] * networks + [1.5, 0.0] if self.linear else [1 / networks] * networks + [0.0])

    def logits(self, tokens: Tokens) -> np.ndarray:
        return self.votes(self.encode(tokens), np.arange(len(tokens))) @ self.factors

    def to_state(self) -> tuple[dict[str, Any], dict[str, Any]]:
        state, arrays = super().to_state()
        state["networks"] = [asdict(network.shape) for network in self.networks]
        if len(self.counted):
            arrays["ngrams.texts"] = self.counted
        return state, arrays | nn.ModuleList(self.networks).state_dict(prefix="networks.")

    @classmethod
    def from_state(cls, state: dict[str, Any], arrays: dict[str, Tensor], cell: Any, device: torch.device) -> "Voters":
        shapes = [Shape(**shape) for shape in state["networks"]]
        networks = [ClassifierNetwork(shape, cell).to(device).eval() for shape in shapes]
        nn.ModuleList(networks).load_state_dict(
            {k.removeprefix("networks."): v for k, v in arrays.items() if k.startswith("networks.")}
        )
        voters = cls(TextPipeline.from_state(state["pipeline"]), networks=networks)
        voters.restore(state, arrays, shapes[0].outputs)
        voters.counted = np.asarray(arrays.get("ngrams.texts", voters.counted), np.int64).ravel()
        return voters
