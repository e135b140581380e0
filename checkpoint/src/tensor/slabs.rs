//! Makes many tensors at once, on several threads.
//!
//! Neighbours share a slab of memory, because a tensor of a megabyte is too small for a huge page,
//! and faulting in small pages takes longer than filling them.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::thread;

use super::{Buffer, Tensor, TensorInfo};
use crate::{Error, Result};

/// A slab is closed at this size. A tensor that is kept keeps at most twice as much alive.
const SLAB: usize = 16 << 20;
const ALIGNMENT: usize = 64;
/// Filling is bound by memory, which a few threads saturate.
const MAX_THREADS: usize = 8;

#[derive(Default)]
struct Slab {
    /// Each tensor's index, and its bytes within the slab.
    places: Vec<(usize, Range<usize>)>,
    len: usize,
}

/// `fill` gets each tensor's index and its zeroed bytes. The first error in order is returned.
pub(crate) fn fill_all(
    infos: &[TensorInfo],
    fill: impl Fn(usize, &mut [u8]) -> Result<()> + Sync,
) -> Result<Vec<Tensor>> {
    let make = |slab: &Slab| {
        let mut buffer = Buffer::zeroed(slab.len).ok_or(Error::Memory(slab.len))?;
        for (index, range) in &slab.places {
            fill(*index, &mut buffer[range.clone()])?;
        }
        Ok(Arc::new(buffer))
    };
    let slabs = lay_out(infos);
    let mut buffers: Vec<Option<Result<_>>> = slabs.iter().map(|_| None).collect();
    let queue = Mutex::new(slabs.iter().zip(&mut buffers));
    let next = || queue.lock().ok()?.next();
    let work = || {
        while let Some((slab, buffer)) = next() {
            *buffer = Some(make(slab));
        }
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| {
        for _ in 1..cores.min(MAX_THREADS).min(slabs.len()) {
            // This thread works too, so the queue empties even if the system has no thread to spare.
            let _ = thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });

    let mut tensors = Vec::with_capacity(infos.len());
    for (slab, buffer) in slabs.into_iter().zip(buffers.into_iter().flatten()) {
        let buffer = buffer?;
        let tensor = |(index, range): (usize, _)| Tensor {
            info: infos[index].clone(),
            data: buffer.clone(),
            range,
        };
        tensors.extend(slab.places.into_iter().map(tensor));
    }
    Ok(tensors)
}

fn lay_out(infos: &[TensorInfo]) -> Vec<Slab> {
    let (mut slabs, mut open) = (Vec::new(), Slab::default());
    for (index, bytes) in infos.iter().map(TensorInfo::bytes).enumerate() {
        if open.len >= SLAB || (bytes >= SLAB && !open.places.is_empty()) {
            slabs.push(std::mem::take(&mut open));
        }
        let start = open.len.next_multiple_of(ALIGNMENT);
        open.len = start + bytes;
        open.places.push((index, start..open.len));
    }
    slabs.push(open);
    slabs
}

#[test]
fn small_tensors_share_a_slab_and_large_ones_do_not() {
    let lengths = [3, 0, 5, SLAB / 4, 1, SLAB / 8, SLAB / 8, 2];
    let infos = lengths.map(|len| TensorInfo { dtype: crate::DType::F32, shape: vec![len] });
    let members: Vec<_> = lay_out(&infos).iter().map(|slab| slab.places.len()).collect();
    assert_eq!(members, [3, 1, 3, 1]);

    let fill = |index: usize, values: &mut [f32]| values.fill(index as f32);
    let tensors = Tensor::many_f32(lengths.map(|len| [len]), fill).unwrap();
    for (index, (tensor, len)) in tensors.iter().zip(lengths).enumerate() {
        assert_eq!(*tensor, Tensor::from_f32([len], &vec![index as f32; len]).unwrap());
    }
}
