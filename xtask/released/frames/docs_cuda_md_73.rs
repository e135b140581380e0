use railkit_kernels::ops::{Update, UpdateRule, UpdateTensor};
use railkit_kernels::{DType, Device, Place, SpanMut};

/// Only compiled: it needs a GPU, and another framework's stream and memory.
fn update(
    stream: *mut std::ffi::c_void,
    (address, len): (usize, usize),
    rule: UpdateRule,
    (mut steps, mut status): (railkit_kernels::Buffer, railkit_kernels::Buffer),
) -> Result<(), railkit_kernels::Error> {
    example!();
    Ok(())
}

fn main() {}
