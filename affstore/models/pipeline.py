"""A whole fitted system, from features to levels or values.

Several dimensions and systems are fitted and applied in one call, so that they share all that they can.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from affstore.models.channels import ChannelDecoder, Output, Training
from affstore.models.config import ModelConfig
from affstore.models.data import Labels, Sequences
from affstore.models.first_stage import FirstStage, Speedups, TrainingSet, classify, sample_units
from affstore.models.hmm import HMM
from affstore.models.neighbours import NeighbourGraph
from affstore.models.postprocessing import Postprocessing, raw_estimates
from affstore.models.projection import fit_projection, reduces
from affstore.models.readers import Reader, collect, with_features
from affstore.models.scaling import GroupScaling
from affstore.models.systems import AnyPrediction, System, ValuePrediction, system_class
from affstore.models.vectors import Vectors, context_after

_PLAIN = Speedups()


@dataclass(frozen=True)
class Pipeline:
    scaling: GroupScaling
    first_stages: tuple[FirstStage, ...]  # one for each view
    system: System
    postprocessing: Postprocessing | None = None  # where the target is the value

    @property
    def lag(self) -> int:
        """That of its online decoder, or 0. The context spends it first, and the last HMM the rest."""
        return self.first_stages[0].context.lag or 0

    def online(self, lag: int) -> "Pipeline":
        stages = tuple(replace(one, context=replace(one.context, lag=lag)) for one in self.first_stages)
        hmm = replace(self.system.hmm, decoder="online", lag=stages[0].context.lag_left)
        postprocessing = self.postprocessing and replace(self.postprocessing, causal=True)
        return Pipeline(self.scaling.running(), stages, replace(self.system, hmm=hmm), postprocessing)

    def predict(
        self, outputs: Sequence[Output], decoder: ChannelDecoder, probabilities: bool
    ) -> AnyPrediction:
        """The stages after the first."""
        if self.postprocessing is None:
            return self.system.predict(outputs, decoder, probabilities)
        found = self.system.predict(outputs, decoder, probabilities=True)
        raw = raw_estimates(found, self.postprocessing.level_values)
        return ValuePrediction(self.postprocessing(raw, decoder.offsets))


def fit_pipeline(data: Sequences, train: np.ndarray, labels: Labels, config: ModelConfig) -> Pipeline:
    return fit_pipelines(data, train, {"y": labels}, [config])["y"][0]


def fit_pipelines(
    data: Sequences,
    train: np.ndarray,
    labels: Mapping[str, Labels],
    configs: Sequence[ModelConfig],
    speedups: Speedups = _PLAIN,
) -> dict[str, list[Pipeline]]:
    """For each dimension, a pipeline for each of the configs, which may differ only in system and k.

    Only the sequences in the mask `train` are read.
    """
    config, units = configs[0], data.per_unit(train)
    scaling = GroupScaling.fit(config.scale_by, data, train)
    stages, answers = _fit_first_stages(data, scaling.views(data, train), units, labels, configs, speedups)
    pipelines = {}
    for name, own in labels.items():
        levels = own.levels[units]
        hmm = HMM.count(
            levels,
            data.contiguous[units],
            own.n_levels,
            decoder=config.decoder,
            lag=stages[name][0].context.lag_left,
            smoothing=config.smoothing,
            run_lengths=config.run_lengths,
            balance=config.balance,
        )
        outputs = as_outputs(stages[name], answers.pop(name), hmm) if name in answers else []
        training = Training(hmm, outputs, levels, data.offsets(train), config.seed)
        own_scaling = scaling.with_min_units(data, train, hmm)
        pipelines[name] = [
            Pipeline(own_scaling, tuple(stages[name]), system_class(one).fit(one, training))
            for one in configs
        ]
    return pipelines


def predict_pipelines(
    pipelines: Mapping[str, Sequence[Pipeline]],
    data: Sequences,
    wanted: np.ndarray,
    *,
    probabilities: bool = True,
    calibration: Sequences | None = None,
    scheduler: str | None = None,
) -> dict[str, list[AnyPrediction]]:
    """Predict the sequences in the mask `wanted`, with the pipelines from one call of `fit_pipelines`."""
    firsts = [own[0] for own in pipelines.values()]
    outputs = first_stage_outputs(firsts, data, wanted, calibration, scheduler)
    predictions = {}
    for (name, own), own_outputs in zip(pipelines.items(), outputs, strict=True):
        decoder = ChannelDecoder(own[0].system.hmm, data.offsets(wanted))
        featureless = int(np.count_nonzero(~np.any([output.present for output in own_outputs], axis=0)))
        found = (pipeline.predict(own_outputs, decoder, probabilities) for pipeline in own)
        predictions[name] = [prediction._replace(featureless=featureless) for prediction in found]
    return predictions


def first_stage_outputs(
    pipelines: Sequence[Pipeline],
    data: Sequences,
    wanted: np.ndarray,
    calibration: Sequences | None = None,
    scheduler: str | None = None,
) -> list[list[Output]]:
    """Each pipeline's outputs. They have the same scaling and projections, so each view is projected once."""
    answers: list[list[np.ndarray]] = [[] for _ in pipelines]
    for view, reader in enumerate(pipelines[0].scaling.views(data, wanted, calibration)):
        stages = [pipeline.first_stages[view] for pipeline in pipelines]
        vectors = Vectors(reader, stages[0].projection, stages[0].context, data.offsets(data.everything()))
        together = [one for stage in stages for one in stage.classifiers]
        found = iter(classify(together, vectors, data.per_unit(wanted), scheduler))
        for own, stage in zip(answers, stages, strict=True):
            own += [next(found) for _ in stage.classifiers]
    return [
        as_outputs(pipeline.first_stages, own, pipeline.system.hmm)
        for pipeline, own in zip(pipelines, answers, strict=True)
    ]


def as_outputs(stages: Sequence[FirstStage], answers: Sequence[np.ndarray], hmm: HMM) -> list[Output]:
    """Wrap the answers of every classifier of every view, in that order."""
    classifiers = [classifier for stage in stages for classifier in stage.classifiers]
    return [one.output(found, hmm.prior) for one, found in zip(classifiers, answers, strict=True)]


def neighbour_graphs(data: Sequences, configs: Sequence[ModelConfig]) -> dict[int, NeighbourGraph]:
    """Search once ahead of many folds, in each view whose vectors no fold would change.

    Under scaling by subject, that also needs every fold to keep subjects whole.
    """
    config = configs[0]
    searches_its_pool = (
        "knn" in config.classifier and config.emissions == "training" and _need_answers(configs)
    )
    if not searches_its_pool or config.scale == "standard" or config.sample < 1 or config.context:
        return {}
    everything, graphs = data.everything(), {}
    units = data.per_unit(everything)
    for view, reader in enumerate(GroupScaling(config.scale_by).views(data, everything)):
        if not reduces(config.components, reader.width):
            rows, vectors = collect(with_features(reader.batches(units)), units, reader.width)
            if len(rows) and not np.isnan(vectors).any():  # a missing cell takes each fold's own mean
                graphs[view] = NeighbourGraph.of(rows, vectors, _most_neighbours(configs))
    return graphs


def _fit_first_stages(
    data: Sequences,
    readers: Sequence[Reader],
    train: np.ndarray,
    labels: Mapping[str, Labels],
    configs: Sequence[ModelConfig],
    speedups: Speedups,
) -> tuple[dict[str, list[FirstStage]], dict[str, list[np.ndarray]]]:
    """Each dimension's first stages and, if a system has emissions to fit, their answers for `train`."""
    config = configs[0]
    sample = sample_units(train, max(1, round(config.sample * train.sum())), config.seed)
    by_labelled_units: dict[bytes, dict[str, Labels]] = defaultdict(dict)
    for name, own in labels.items():
        by_labelled_units[(sample & (own.levels >= 0)).tobytes()][name] = own
    stages: dict[str, list[FirstStage]] = defaultdict(list)
    answers: dict[str, list[np.ndarray]] = defaultdict(list)
    for view, reader in enumerate(readers):
        standard = config.scale == "standard"
        projection = fit_projection(reader, sample, standard=standard, components=config.components)
        context = context_after(projection, config.context, config.look_ahead)
        vectors = Vectors(reader, projection, context, data.offsets(data.everything()))
        for mask, group in by_labelled_units.items():
            labelled = np.frombuffer(mask, bool)
            training_set = TrainingSet(vectors, labelled, group, config, _most_neighbours(configs))
            fitted = training_set.fit(config.classifier)
            for name, classifiers in fitted.items():
                stages[name].append(FirstStage(projection, context, classifiers))
            if _need_answers(configs):
                graph = speedups.graphs.get(view)
                found = training_set.training_answers(fitted, data, train, graph, speedups.scheduler)
                for name in group:
                    answers[name] += found[name]
    return stages, answers


def _need_answers(configs: Sequence[ModelConfig]) -> bool:
    return any(system_class(config).has_emissions for config in configs)


def _most_neighbours(configs: Sequence[ModelConfig]) -> int:
    return max(config.ks[-1] for config in configs)
