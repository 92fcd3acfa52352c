"""What every compiled kernel is built from: the compiler's options, SIMD strips, fast maths."""
