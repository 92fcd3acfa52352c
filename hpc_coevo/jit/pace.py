"""The speed of the compiled kernels, for estimates that are made without loading them."""

KERNEL_OPERATIONS_A_SECOND = 4e10  # of one core, roughly
