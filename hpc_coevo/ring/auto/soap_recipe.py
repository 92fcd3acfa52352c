"""The recipe for real values: start from PCA, train by SOAP, and keep the best member seen."""

import math

import numpy as np

from hpc_coevo.arrays import Indices, State, branch, ceil_div, nest
from hpc_coevo.config.autoencoders import LinearPathModel
from hpc_coevo.nets.blueprints import dense_model
from hpc_coevo.nets.interface import UpdateRule
from hpc_coevo.nets.pca_start import pca_start
from hpc_coevo.nets.soap import SoapTrainer
from hpc_coevo.randomness import draw_key
from hpc_coevo.ring.auto.choices import steps_per_generation, vae_noise_variance
from hpc_coevo.ring.auto.recipe import Recipe, Stage
from hpc_coevo.ring.cell import CellContext
from hpc_coevo.ring.member import Member

_BETAS = 0.95, 0.99
_EPSILON = 1e-15  # far below any gradient, since those of a precise model are tiny
_NOISE = 0.7  # on the inputs, as a share of the root mean squared validation error
_DECAY = 12.0  # of the weights over an epoch, for each unit of rate and of relative error
_SEEN_COMPONENTS = 127  # by the encoder, unless the code is long; with the bias, 128 inputs

_GROUPS = 30  # of validation rows, on each of which the best member is compared with PCA
_STANDARD_ERRORS = 2  # by which it must be ahead


class SoapRecipe(Recipe):
    """See `Recipe`."""

    scored_rows = 960
    rates = 3e-3, 2e-2
    setback = math.inf  # scores jump about at these rates, and settle as the rates decay

    def __init__(self, context: CellContext, rows: Indices, first: Member) -> None:
        assert isinstance(context.model, LinearPathModel)
        table, pca = context.data.rows, context.pca()
        model = dense_model(context.model, table.shape[1:])
        networks = pca_start(model, pca, vae_noise_variance(pca), context.seeds.stream("initial"))
        super().__init__(context, rows, first.changed(np.concatenate(networks)))
        seen = min(table.shape[1], max(_SEEN_COMPONENTS, 2 * model.latent))
        self._trainer = SoapTrainer(model, table, context.pca(seen))
        self._best = self.first.changed(score=self.score(self.first, 0))
        self._batch_size = min(context.training.batch_size, len(rows))
        self._steps = steps_per_generation(context.data, self._batch_size, model.decoder.size)

    def score(self, member: Member, progress: float) -> float:
        return self.context.loss(member, self.scored, self.objective)

    def _batches(self, rng: np.random.Generator) -> Indices:
        count = self._steps * self._batch_size
        epochs = [rng.permutation(self.rows) for _ in range(ceil_div(count, len(self.rows)))]
        return np.concatenate(epochs)[:count].reshape(self._steps, -1)

    def train(self, child: Member, stage: Stage, rng: np.random.Generator) -> float:
        # What a model cannot explain it might learn by heart, so both guards follow its error.
        rmse, context = self.validation_rmse(child), self.context
        noise = self.objective.input_noise or _NOISE * rmse
        share_of_epoch = self._batch_size / len(context.data.train)
        decay = _DECAY * min(rmse / (context.pca().spread or 1), 1) * share_of_epoch
        self._trainer.train(
            child.network("encoder"),
            child.network("decoder"),
            self._batches(rng),
            self.objective._replace(input_noise=noise),
            UpdateRule(stage.rate, True, *_BETAS, _EPSILON),
            decay,
            draw_key(rng),
        )
        return 1.0

    def forget(self, member: Member) -> None:
        self._trainer.forget()

    def observe(self, member: Member) -> None:
        if member["score"] < self._best["score"]:
            self._best = member

    def final(self, last: Member) -> Member:
        """The best member, unless its lead over PCA could be luck with few validation rows."""
        groups = np.array_split(self.scored, min(_GROUPS, len(self.scored)))
        ours, pcas = (
            np.array([self.context.loss(member, group, self.objective) for group in groups])
            for member in (self._best, self.first)
        )
        gains = (pcas - ours) / (pcas + ours + np.finfo(float).tiny)  # so no hard row dominates
        is_clear = gains.mean() > _STANDARD_ERRORS * gains.std() / math.sqrt(len(gains))
        return self._best if is_clear else self.first

    def state(self) -> State:
        return nest("soap", self._trainer.state()) | {"best": self._best.buffer}

    def restore(self, state: State) -> None:
        self._trainer.restore(branch("soap", state))
        self._best = Member(state["best"], self._best.encoder_size)
