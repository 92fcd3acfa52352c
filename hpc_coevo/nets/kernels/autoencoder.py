"""Whole epochs and evaluations of a dense autoencoder, each in one compiled call."""

import numpy as np

from hpc_coevo.arrays import Doubles, Floats, Indices
from hpc_coevo.jit.compiler import helper, inline, kernel
from hpc_coevo.jit.maths import exp, normal, subkey
from hpc_coevo.jit.simd import (
    FLUSH_DENORMALS,
    STRIP,
    Strip,
    keep_first,
    load,
    store,
    swap_float_mode,
    total,
)
from hpc_coevo.nets.interface import Objective, UpdateRule
from hpc_coevo.nets.kernels.layers import (
    CHUNK,
    Net,
    backward,
    chunk_of,
    entrance,
    exit_of,
    forward,
    learn,
)
from hpc_coevo.nets.kernels.products import optimiser_step
from hpc_coevo.nets.kernels.rows import (
    GAUSSIAN,
    activate_back,
    gather,
    loss_deltas,
    loss_sum,
    subtract,
    write,
)

FROZEN = -1  # in place of the number of steps that a side has taken
INPUT_NOISE = 0  # each row has two streams of noise: number 2 * row + this, or + the next
LATENT_NOISE = 1


@inline
def _latent_noise(key: np.uint64, row: int, column: int) -> Strip:
    return normal(subkey(key, 2 * row + LATENT_NOISE), column)


@helper
def _sample(
    head: Floats,
    width: int,
    rows: Indices,
    noise: float,
    key: np.uint64,
    codes: Floats,
    latent: int,
) -> float:
    """Turn an encoder's output, `width` wide, into codes; return their summed KL divergence."""
    divergence = 0.0
    for at in range(len(rows)):
        for column in range(0, latent, STRIP):
            code = load(head, (at, column))
            if width > latent:
                log_variance = load(head, (at, latent + column))
                deviation = exp(0.5 * log_variance)
                terms = code * code + deviation * deviation - 1.0 - log_variance
                divergence += 0.5 * total(keep_first(terms, latent - column))
                if noise != 0:
                    code += noise * deviation * _latent_noise(key, rows[at], column)
            write(codes, at, column, latent, code)
        codes[at, latent] = 1
    return divergence


@helper
def sample_back(encoder: Net, decoder: Net, rows: int, kl: float) -> None:
    """From the codes' deltas to those of the encoder's last layer."""
    last, latent = encoder.layers[-1], decoder.layers[0].inputs
    head, deltas = exit_of(encoder, encoder.values), exit_of(encoder, encoder.deltas)
    codes, code_deltas = entrance(decoder, decoder.values), entrance(decoder, decoder.deltas)
    variational = last.outputs > latent
    for at in range(rows):
        for column in range(0, latent, STRIP):
            delta = load(code_deltas, (at, column))
            if variational:
                delta = delta + kl * load(head, (at, column))
            store(deltas, (at, column), delta)
        if not variational:
            continue
        for column in range(0, latent, STRIP):  # the log-variances
            offset = load(codes, (at, column)) - load(head, (at, column))
            variance = exp(load(head, (at, latent + column)))
            delta = load(code_deltas, (at, column)) * offset + kl * (variance - 1.0)
            store(deltas, (at, latent + column), 0.5 * delta)
    outputs = chunk_of(encoder.values, last.spare, last.outputs)
    activate_back(outputs, deltas, rows, last.outputs, last.activation)


@helper
def encode_chunk(
    encoder: Net,
    packed: Floats,
    decoder: Net,
    rows: Indices,
    objective: Objective,
    key: np.uint64,
) -> float:
    """From the chunk at the encoder's entrance to codes at the decoder's; returns their KL."""
    forward(encoder, packed, len(rows))
    head, codes = exit_of(encoder, encoder.values), entrance(decoder, decoder.values)
    width, latent = encoder.layers[-1].outputs, decoder.layers[0].inputs
    return _sample(head, width, rows, objective.latent_noise, key, codes, latent)


@helper
def feed(net: Net, table: Floats, rows: Indices, noise: float, key: np.uint64) -> None:
    """Put rows of the table at the net's entrance, with Gaussian noise of that deviation."""
    gather(table, rows, GAUSSIAN, noise, key, entrance(net, net.values))


@helper
def _copy_out(chunk: Floats, table: Floats, places: Indices) -> None:
    for at in range(len(places)):
        for column in range(table.shape[1]):
            table[places[at], column] = chunk[at, column]


@kernel
def encode(
    encoder: Net,
    packed: Floats,
    decoder: Net,
    data: Floats,
    rows: Indices,
    objective: Objective,
    key: np.uint64,
    codes: Floats,
    places: Indices,
) -> None:
    """codes[places] = the codes of data[rows]."""
    mode = swap_float_mode(FLUSH_DENORMALS)
    for start in range(0, len(rows), CHUNK):
        chunk = rows[start : start + CHUNK]
        feed(encoder, data, chunk, objective.input_noise, key)
        encode_chunk(encoder, packed, decoder, chunk, objective, key)
        _copy_out(entrance(decoder, decoder.values), codes, places[start : start + CHUNK])
    swap_float_mode(mode)


@kernel
def decode(decoder: Net, packed: Floats, codes: Floats, rows: Indices, scores: Floats) -> None:
    """scores[rows] = the last layer's sums for codes[rows]."""
    for start in range(0, len(rows), CHUNK):
        chunk = rows[start : start + CHUNK]
        feed(decoder, codes, chunk, 0.0, np.uint64(0))
        forward(decoder, packed, len(chunk))
        _copy_out(exit_of(decoder, decoder.values), scores, chunk)


@kernel
def pair_losses(
    encoder: Net,
    encoders: Floats,
    decoder: Net,
    decoders: Floats,
    sigmoid_output: bool,
    data: Floats,
    rows: Indices,
    objective: Objective,
    key: np.uint64,
    losses: Doubles,
) -> None:
    """Add the rows' losses under every pair to `losses`, encoding once per encoder."""
    mode = swap_float_mode(FLUSH_DENORMALS)
    scores = exit_of(decoder, decoder.values)
    for start in range(0, len(rows), CHUNK):
        chunk = rows[start : start + CHUNK]
        feed(encoder, data, chunk, objective.input_noise, key)
        for e in range(losses.shape[0]):
            divergence = encode_chunk(encoder, encoders[e], decoder, chunk, objective, key)
            penalty = objective.kl * divergence if objective.kl != 0 else 0.0
            for d in range(losses.shape[1]):
                forward(decoder, decoders[d], len(chunk))
                losses[e, d] += loss_sum(scores, data, chunk, sigmoid_output, objective) + penalty
    swap_float_mode(mode)


@kernel
def train(
    encoder: Net,
    encoder_state: Floats,
    encoder_steps: int,
    decoder: Net,
    decoder_state: Floats,
    decoder_steps: int,
    decoder_choice: Indices,
    codes: Floats,
    places: Indices,
    sigmoid_output: bool,
    data: Floats,
    rows: Indices,
    centre: Floats,
    batch_size: int,
    objective: Objective,
    update_rule: UpdateRule,
    key: np.uint64,
) -> None:
    """One epoch.

    A side that learns has the state that `learn` expects, and the number of steps it has taken.
    A frozen encoder is replaced by `codes[places]`, one for each of `rows`. A frozen decoder's
    state holds packed partners, of which `decoder_choice` picks one for each batch.
    """
    mode = swap_float_mode(FLUSH_DENORMALS)
    scores, head_deltas = exit_of(decoder, decoder.values), exit_of(encoder, encoder.deltas)
    encoder_learns, decoder_learns = encoder_steps != FROZEN, decoder_steps != FROZEN
    for batch in range(len(decoder_choice)):
        first, end = batch * batch_size, min((batch + 1) * batch_size, len(rows))
        packed = decoder_state[decoder_choice[batch]]
        for start in range(first, end, CHUNK):
            stop = min(start + CHUNK, end)
            chunk, count = rows[start:stop], stop - start
            if encoder_learns:
                feed(encoder, data, chunk, objective.input_noise, key)
                subtract(centre, entrance(encoder, encoder.values), count)
                encode_chunk(encoder, encoder_state[0], decoder, chunk, objective, key)
            else:
                feed(decoder, codes, places[start:stop], 0.0, key)
            forward(decoder, packed, count)
            loss_deltas(scores, data, chunk, sigmoid_output, objective, 1 / (end - first))
            backward(decoder, packed, count, scores, encoder_learns)
            if decoder_learns:
                step = optimiser_step(update_rule, decoder_steps + batch + 1, 0.0)
                learn(decoder, decoder_state, count, scores, step, start == first, stop == end)
            if encoder_learns:
                sample_back(encoder, decoder, count, objective.kl / (end - first))
                backward(encoder, encoder_state[0], count, head_deltas, False)
                step = optimiser_step(update_rule, encoder_steps + batch + 1, 0.0)
                learn(encoder, encoder_state, count, head_deltas, step, start == first, stop == end)
    swap_float_mode(mode)


@kernel
def fill_noise(key: np.uint64, rows: Indices, stream: int, noise: Floats) -> None:
    """The rows' input noise or latent noise, for the autograd engine to share."""
    for at in range(len(rows)):
        for column in range(0, noise.shape[1], STRIP):
            store(noise, (at, column), normal(subkey(key, 2 * rows[at] + stream), column))
