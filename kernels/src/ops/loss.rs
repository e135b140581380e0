operations!(LossKernels {});
