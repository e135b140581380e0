//! Tensors, a tape and layers over the railkit kernels.
