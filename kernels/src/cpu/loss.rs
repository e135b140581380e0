impl crate::ops::LossKernels for super::Cpu {}
