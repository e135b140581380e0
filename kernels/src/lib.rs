//! Deterministic training kernels as a plain reference, tuned CPU code and CUDA.
