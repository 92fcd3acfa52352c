"""The compiled engine's inner loops.

Weights are *packed*: a layer is an array [panel, input, lane], a panel for a strip of outputs
and whose last input is the bias. Activations are rows, zero-padded to whole strips, with a
1 after the last value to meet that bias. A batch is worked through in chunks that fit the cache.
"""
