"""SCANN's neural network as a scikit-learn classifier."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from hiczarr.classifiers.folds import inner_folds
from hiczarr.classifiers.linear import ArrayClassifier, HeldOut, LabelledCells
from hiczarr.classifiers.network import Design, keras_has_another_backend, train
from hiczarr.classifiers.weights import Layer, NetworkWeights, Weights
from hiczarr.schema.evaluation import LearningCurves

_VALIDATION_FOLDS = 5
_LEAST_IMPROVEMENT = 1e-4


class ScannClassifier(ArrayClassifier):
    """Hidden ReLU layers with dropout, and one sigmoid output for each class.

    A fifth of the cells is held out to choose the number of epochs by validation loss; the
    network is then trained that long on all of them. `curves_` holds the first run's history.
    The paper gives no widths or optimiser: the defaults here, with Adam, are hiczarr's own.

    Args:
        layers: Hidden layers.
        width: Units in each.
        dropout: The share of hidden units dropped in training.
        epochs: The most epochs to try.
        patience: Stop trying after this many epochs without a lower validation loss.
        learning_rate: Adam's step size.
        batch_size: Cells in each update.
        balance: From 0, which weighs cells equally, to 1, which weighs classes equally.
        device: Where JAX trains: "cpu" or "gpu".
        random_state: Seeds the split, the first weights, the batches and the dropout.
    """

    def __init__(
        self,
        layers: int = 2,
        width: int = 128,
        dropout: float = 0.5,
        epochs: int = 200,
        patience: int = 20,
        learning_rate: float = 1e-3,
        batch_size: int = 64,
        balance: float = 0.5,
        device: str = "cpu",
        random_state: int | None = 0,
    ) -> None:
        self.layers = layers
        self.width = width
        self.dropout = dropout
        self.epochs = epochs
        self.patience = patience
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.balance = balance
        self.device = device
        self.random_state = random_state

    def _learn(
        self, features: np.ndarray, labels: np.ndarray, scale: Layer, seed: int
    ) -> tuple[Weights, HeldOut]:
        given = LabelledCells(features, labels, self.balance), scale, seed
        if keras_has_another_backend():
            # The caller's Keras keeps its backend. A worker process imports one of its own.
            from joblib import Parallel, delayed

            ((weights, held_out, self.curves_),) = Parallel(2)([delayed(self._fit_network)(*given)])
        else:
            weights, held_out, self.curves_ = self._fit_network(*given)
        return weights, held_out

    def _fit_network(
        self, cells: LabelledCells, scale: Layer, seed: int
    ) -> tuple[Weights, HeldOut, LearningCurves]:
        features, labels = cells.features, cells.labels
        train, test = inner_folds(labels, _VALIDATION_FOLDS, seed)[0]
        history, lowest, chosen = [], np.inf, 0
        for epoch, network in enumerate(islice(self._train(cells[train], seed), self.epochs), 1):
            history.append((*_judge(network, cells[train]), *_judge(network, cells[test])))
            if epoch == 1 or history[-1][2] < lowest - _LEAST_IMPROVEMENT:
                lowest, chosen = history[-1][2], epoch
                held_out = HeldOut(test, network.logits(features[test]))
            if epoch - chosen >= self.patience:
                break
        loss, accuracy, validation_loss, validation_accuracy = np.transpose(history).tolist()
        curves = LearningCurves(
            loss=loss,
            accuracy=accuracy,
            validation_loss=validation_loss,
            validation_accuracy=validation_accuracy,
            epochs=chosen,
        )
        first, *rest = next(islice(self._train(cells, seed), chosen - 1, None)).layers
        return NetworkWeights((first.after(scale), *rest)), held_out, curves

    def _train(self, cells: LabelledCells, seed: int) -> Iterator[NetworkWeights]:
        targets = cells.one_hot
        widths = (cells.features.shape[1], *[self.width] * self.layers, targets.shape[1])
        return train(
            Design(widths, self.dropout, self.learning_rate),
            cells.features,
            targets,
            cells.weights,
            batch_size=self.batch_size,
            seed=seed,
            device=self.device,
        )


def _judge(network: NetworkWeights, cells: LabelledCells) -> tuple[float, float]:
    """Binary cross-entropy and accuracy, without dropout."""
    logits = network.logits(cells.features)
    losses = np.logaddexp(0, logits).sum(axis=1) - logits[range(len(logits)), cells.labels]
    loss = np.average(losses, weights=cells.weights) / logits.shape[1]
    return float(loss), float(np.mean(logits.argmax(axis=1) == cells.labels))
