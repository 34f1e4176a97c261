"""A whole fitted system, from features to levels.

Several dimensions and systems are fitted and applied in one call, so that they share all that they can.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from affstore.models.channels import ChannelDecoder, Output, Training
from affstore.models.config import ModelConfig
from affstore.models.data import Labels, Sequences
from affstore.models.first_stage import FirstStage, Speedups, TrainingSet, classify, sample_units
from affstore.models.hmm import HMM
from affstore.models.neighbours import NeighbourGraph
from affstore.models.projection import fit_projection, reduces
from affstore.models.readers import Reader, collect, with_features
from affstore.models.scaling import GroupScaling
from affstore.models.systems import SYSTEM_CLASSES, Prediction, System

_PLAIN = Speedups()


@dataclass(frozen=True)
class Pipeline:
    scaling: GroupScaling
    first_stages: tuple[FirstStage, ...]  # one for each view
    system: System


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
    for name, (levels, n_levels) in labels.items():
        hmm = HMM.count(
            levels[units],
            data.contiguous[units],
            n_levels,
            decoder=config.decoder,
            lag=config.lag,
            balance=config.balance,
        )
        outputs = as_outputs(stages[name], answers.pop(name), hmm) if name in answers else []
        training = Training(hmm, outputs, levels[units], data.offsets(train), config.seed)
        own_scaling = scaling.with_min_units(data, train, hmm)
        pipelines[name] = [
            Pipeline(own_scaling, tuple(stages[name]), SYSTEM_CLASSES[one.system].fit(one, training))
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
) -> dict[str, list[Prediction]]:
    """Predict the sequences in the mask `wanted`, with the pipelines from one call of `fit_pipelines`."""
    firsts = [own[0] for own in pipelines.values()]
    outputs = first_stage_outputs(firsts, data, wanted, calibration, scheduler)
    predictions = {}
    for (name, own), own_outputs in zip(pipelines.items(), outputs, strict=True):
        decoder = ChannelDecoder(own[0].system.hmm, data.offsets(wanted))
        featureless = int(np.count_nonzero(~np.any([output.present for output in own_outputs], axis=0)))
        found = (pipeline.system.predict(own_outputs, decoder, probabilities) for pipeline in own)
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
        together = FirstStage(stages[0].projection, [one for stage in stages for one in stage.classifiers])
        found = iter(classify(together, reader, data.per_unit(wanted), scheduler))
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
    if not searches_its_pool or config.scale == "standard" or config.sample < 1:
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
        for mask, group in by_labelled_units.items():
            labelled = np.frombuffer(mask, bool)
            training_set = TrainingSet(reader, projection, labelled, group, config, _most_neighbours(configs))
            fitted = training_set.fit(config.classifier)
            for name, classifiers in fitted.items():
                stages[name].append(FirstStage(projection, classifiers))
            if _need_answers(configs):
                graph = speedups.graphs.get(view)
                found = training_set.training_answers(fitted, data, train, graph, speedups.scheduler)
                for name in group:
                    answers[name] += found[name]
    return stages, answers


def _need_answers(configs: Sequence[ModelConfig]) -> bool:
    return any(SYSTEM_CLASSES[config.system].has_emissions for config in configs)


def _most_neighbours(configs: Sequence[ModelConfig]) -> int:
    return max(config.ks[-1] for config in configs)
