//! Peak decoding. Each task scans a band of rows and keeps its best peaks. Once it has enough, nearly
//! every logit fails one comparison with the worst of them, and its neighbours are never read.

use super::Scalar;
use crate::Result;
use crate::cpu::Cpu;
use crate::ops::{Dims, Peaks, Window};

/// Logits per task, at least.
const TASK: usize = 1 << 16;

/// A logit and its index in the batch.
type Peak = (f32, usize);

pub(super) fn run<T: Scalar>(cpu: &Cpu, operation: Peaks) -> Result<()> {
    let (grid, dims, count) = (operation.grid, operation.grid.dims, operation.count);
    let (logits, sides) = (operation.logits.host::<T>()?, operation.sides.host::<T>()?);
    let band = TASK.div_ceil(dims.w * dims.c);
    let bands = dims.h.div_ceil(band);
    let mut found = vec![Vec::new(); dims.n * bands];
    cpu.workers.for_each(&mut found, |task, peaks| {
        let (n, top) = (task / bands, task % bands * band);
        let first = |y: usize| dims.pixel(n, y.min(dims.h), 0) * dims.c;
        let mut worst = f32::NEG_INFINITY;
        for index in first(top)..first(top + band) {
            let logit = logits[index].widen();
            if logit >= worst && is_peak(dims, logits, index) {
                peaks.push((logit + 0.0, index));
                if peaks.len() == 2 * count {
                    keep_best(peaks, count);
                    worst = peaks[count - 1].0.next_up();
                }
            }
        }
    });
    let output = operation.output.host::<f32>()?;
    output.fill(0.0);
    for (rows, bands) in output.chunks_mut(count * Peaks::ROW).zip(found.chunks(bands)) {
        let mut peaks = bands.concat();
        keep_best(&mut peaks, count);
        for (row, peak) in rows.chunks_mut(Peaks::ROW).zip(peaks) {
            row.copy_from_slice(&Peaks::row(grid, peak, |i| sides[i].widen().into()));
        }
    }
    Ok(())
}

fn is_peak<T: Scalar>(dims: Dims, logits: &[T], index: usize) -> bool {
    let (cell, class, logit) = (index / dims.c, index % dims.c, logits[index].widen());
    let position = (cell / (dims.h * dims.w), cell / dims.w % dims.h, cell % dims.w);
    let mut around = Window::new(3, 1, 1).taps(dims, position);
    !around.any(|(_, at)| logits[at * dims.c + class].widen() > logit)
}

/// The sort is stable, so of equal logits the earlier stays ahead.
fn keep_best(peaks: &mut Vec<Peak>, count: usize) {
    peaks.sort_by(|a, b| b.0.total_cmp(&a.0));
    peaks.truncate(count);
}
