operations!(UpdateKernels {});
