"""The compiled engine's inner loops.

- A *strip* is one SIMD vector of `STRIP` floats, each in a *lane* (see `hpc_coevo.jit.simd`).
- A *panel* holds the weights of one strip of a layer's outputs, shaped (inputs + 1, STRIP). Its
  last row is the bias. A *packed* network is its layers' panels, one after another.
- A *chunk* holds the values of up to `CHUNK` rows at one layer, few enough to stay in the cache.
  Each row is padded with zeros to whole strips, and has a 1 after its last value to meet the bias.
- *Deltas* are the gradient of the loss with respect to a layer's sums, laid out as a chunk.

Kernels allocate nothing: Python hands them all the memory that they work in.
"""
