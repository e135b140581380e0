impl crate::ops::UpdateKernels for super::Cpu {}
