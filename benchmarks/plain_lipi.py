"""One generation of a Lipi-AE cell as a careful PyTorch user would write it.

It does the product's work and no more: partners are frozen, each encoder encodes a batch once
for all decoders, the sigmoid is fused into the loss, and denormals are flushed.
"""

import copy
import random
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional


def stack(widths):
    layers = [part for pair in pairwise(widths) for part in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


class PlainCell:
    def __init__(self, rows, make_encoder, make_decoder, neighbourhood, batch_size, kind, tuned):
        self.tuned = tuned  # with torch.compile, and the fused Adam
        if tuned:
            self.loss = torch.compile(self.loss, dynamic=False)
            self.reconstruction_loss = torch.compile(self.reconstruction_loss, dynamic=False)
        self.rows, self.batch_size, self.kind = torch.from_numpy(rows), batch_size, kind
        self.encoders = [make_encoder().requires_grad_(False).eval() for _ in range(neighbourhood)]
        self.decoders = [make_decoder().requires_grad_(False).eval() for _ in range(neighbourhood)]

    def encode(self, encoder, batch):
        if self.kind == "dae":
            batch = batch + 0.4 * torch.randn_like(batch)
        if self.kind != "vae":
            return encoder(batch), 0
        mean, log_variance = encoder(batch).chunk(2, 1)
        divergence = 0.5 * (mean * mean + log_variance.exp() - 1 - log_variance).sum()
        return mean + (0.5 * log_variance).exp() * torch.randn_like(mean), divergence

    def reconstruction_loss(self, decoder, codes, batch):
        if self.kind == "vae":
            return functional.binary_cross_entropy_with_logits(
                decoder(codes), batch, reduction="sum"
            )
        return functional.l1_loss(decoder(codes).sigmoid(), batch, reduction="sum")

    def loss(self, encoder, decoder, batch):
        codes, divergence = self.encode(encoder, batch)
        return (self.reconstruction_loss(decoder, codes, batch) + divergence) / len(batch)

    @torch.no_grad()
    def evaluate(self, encoders, decoders):
        batch = self.rows[torch.randperm(len(self.rows))[: self.batch_size]]
        encoded = [self.encode(encoder, batch) for encoder in encoders]
        losses = torch.tensor(
            [
                [self.reconstruction_loss(d, codes, batch) + kl for d in decoders]
                for codes, kl in encoded
            ]
        )
        return losses.min(1).values, losses.min(0).values

    def generation(self):
        populations = self.encoders, self.decoders
        scores = self.evaluate(*populations)
        children = [
            copy.deepcopy(nets[min(random.sample(range(len(nets)), 2), key=fitness.__getitem__)])
            for nets, fitness in zip(populations, scores, strict=True)
        ]
        encoder, decoder = (child.requires_grad_(True).train() for child in children)
        optimisers = [
            torch.optim.Adam(child.parameters(), 1e-5, (0.5, 0.999), fused=self.tuned or None)
            for child in children
        ]
        for places in torch.randperm(len(self.rows)).split(self.batch_size):
            batch = self.rows[places]
            pairs = (encoder, random.choice(self.decoders)), (random.choice(self.encoders), decoder)
            for optimiser, pair in zip(optimisers, pairs, strict=True):
                optimiser.zero_grad()
                self.loss(*pair, batch).backward()
                optimiser.step()
        for nets, fitness, child in zip(populations, scores, children, strict=True):
            nets[fitness.argmax()] = child.requires_grad_(False).eval()
        for nets, fitness in zip(populations, self.evaluate(*populations), strict=True):
            nets.insert(0, nets.pop(fitness.argmin()))
        with torch.no_grad():  # the history's training L1
            rows = self.rows[:96]
            codes = self.encoders[0](rows)
            codes = codes.chunk(2, 1)[0] if self.kind == "vae" else codes
            return functional.l1_loss(self.decoders[0](codes).sigmoid(), rows).item()
