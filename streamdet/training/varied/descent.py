"""Trains the network by gradient descent. This is the only module that imports JAX."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from streamdet.training.varied.batches import Sampler
from streamdet.verifiers.network import Layer, Learnt, Network, View

jax.config.update("jax_platforms", "cpu")

# Size, stride, padding and channels, from a chip of 32 pixels down to one. The outputs follow.
_HIDDEN = ((4, 2, 1, 16), (3, 2, 1, 32), (3, 1, 1, 32), (3, 2, 1, 48), (3, 1, 0, 64), (2, 1, 0, 96))
_DECAY, _MOMENTUM, _EPSILON = 0.4, 0.98, 1e-5
_BOX_KNEE = 0.1  # where a box's error stops counting squared
_FOLLOWED = (0.25, 0.5, 0.75)  # the parts of a cycle at which all the peaks are ranked afresh
_RUN = 20  # steps between updates of which peaks are hard
_ADAMW = optax.adamw(1.0, b2=0.99, weight_decay=_DECAY)  # `_step` applies the rate


class State(NamedTuple):
    parameters: Any  # weights, gain and bias for each hidden layer; weights and bias for the last
    statistics: Any  # each hidden layer's running mean and variance, for batch normalisation


def new_state(view: View, seed: int) -> State:
    rng, inputs = np.random.default_rng(seed), view.channels
    parameters: list[tuple[np.ndarray, ...]] = []
    statistics = []
    for size, _, _, outputs in _HIDDEN:
        weights = rng.normal(0, 1 / math.sqrt(size * size * inputs), (size, size, inputs, outputs))
        parameters.append((weights, np.ones(outputs), np.zeros(outputs)))
        statistics.append((np.zeros(outputs), np.ones(outputs)))
        inputs = outputs
    biases = np.where(
        np.arange(view.outputs) < len(view.labels), -1 - math.log(len(view.labels)), 0
    )
    parameters.append((rng.normal(0, 0.01, (inputs, view.outputs)), biases))
    return jax.tree.map(np.float32, State(parameters, statistics))


def outputs_of(state: State, chips: Any, training: bool = False) -> tuple[Any, Any]:
    """The outputs, and the statistics that each layer was normalised by."""
    values, used = chips, []
    for (_, stride, pad, _), (weights, gain, bias), (mean, variance) in zip(
        _HIDDEN, state.parameters, state.statistics, strict=False
    ):
        values = jax.lax.conv_general_dilated(
            values, weights, (stride,) * 2, [(pad, pad)] * 2, None, None, ("NHWC", "HWIO", "NHWC")
        )
        if training:
            rows = values.reshape(-1, len(bias))
            mean = rows.mean(axis=0)
            variance = jnp.maximum((rows * rows).mean(axis=0) - mean * mean, 0)
        used.append((mean, variance))
        values = jax.nn.relu((values - mean) * (gain * jax.lax.rsqrt(variance + _EPSILON)) + bias)
    weights, bias = state.parameters[-1]
    return values.reshape(len(values), -1) @ weights + bias, used


@partial(jax.jit, static_argnums=0)
def _step(classes: int, state: State, moments: Any, rate: float, batch: Any) -> Any:
    chips, wanted, weights = batch

    def loss(parameters: Any) -> Any:
        outputs, used = outputs_of(State(parameters, state.statistics), chips, training=True)
        logits, chances = outputs[:, :classes], wanted[:, :classes]
        scores = weights[:, :classes] * optax.sigmoid_binary_cross_entropy(logits, chances)
        boxes = optax.huber_loss(outputs[:, classes:], wanted[:, classes:], delta=_BOX_KNEE)
        total = scores.sum() + (weights[:, classes:] * boxes).sum() / _BOX_KNEE
        errors = (weights[:, :classes] * jnp.abs(jax.nn.sigmoid(logits) - chances)).max(axis=1)
        return total / len(chips), (used, errors)

    slopes, (used, errors) = jax.grad(loss, has_aux=True)(state.parameters)
    moves, moments = _ADAMW.update(slopes, moments, state.parameters)
    parameters = jax.tree.map(lambda old, move: old + rate * move, state.parameters, moves)
    statistics = optax.incremental_update(used, state.statistics, 1 - _MOMENTUM)
    return State(parameters, statistics), moments, errors


def descend(
    state: State,
    view: View,
    sampler: Sampler,
    steps: int,
    rate: float,
    tell: Callable[[float], None],
) -> State:
    """One cycle of AdamW: the learning rate rises to `rate`, and falls to nothing."""
    moments, runs = _ADAMW.init(state.parameters), max(1, steps // _RUN)
    along = (np.arange(runs * _RUN) + 0.5) / (runs * _RUN)
    rates = (rate * np.minimum(along / 0.1, (1 - along) / 0.9)).astype(np.float32)
    followed = {round(part * runs) for part in _FOLLOWED}
    for run in range(runs):
        if run in followed:
            sampler.follow(as_verifier([state], view))
        errors = []
        for i, batch in enumerate(zip(*sampler.draw(_RUN), strict=True)):
            state, moments, error = _step(
                len(view.labels), state, moments, rates[run * _RUN + i], batch
            )
            errors.append(error)
        sampler.learn(np.array(errors))
        tell((run + 1) / runs)
    return state


def as_verifier(states: Iterable[State], view: View) -> Network:
    return Network.fit(Learnt(view, [_layers(state) for state in states]))


def _layers(state: State) -> list[Layer]:
    """With batch normalisation folded into the weights."""
    (*hidden, (last, biases)), statistics = jax.tree.map(np.array, state)
    layers = []
    for (_, stride, pad, _), (weights, gain, bias), (mean, variance) in zip(
        _HIDDEN, hidden, statistics, strict=True
    ):
        gain = gain / np.sqrt(variance + np.float32(_EPSILON))
        layers.append(
            Layer(weights=weights * gain, biases=bias - mean * gain, stride=stride, pad=pad)
        )
    layers.append(Layer(weights=last[None, None], biases=biases, stride=1, pad=0))
    return layers
