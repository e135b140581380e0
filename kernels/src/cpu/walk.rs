//! The offsets of the rows of a matrix that is not packed.

/// Offsets that advance by `inner`, and by `outer` from the start of one run of `run` to the next.
#[derive(Clone, Copy, Debug)]
pub(super) struct Walk {
    pub runs: usize,
    pub outer: usize,
    pub run: usize,
    pub inner: usize,
}

impl Walk {
    pub(super) fn even(len: usize, step: usize) -> Self {
        Self { runs: 1, outer: 0, run: len, inner: step }
    }

    pub(super) fn len(&self) -> usize {
        self.runs * self.run
    }

    /// The largest offset of a walk that is not empty.
    pub(super) fn last(&self) -> usize {
        (self.runs - 1) * self.outer + (self.run - 1) * self.inner
    }

    #[inline(always)]
    pub(super) fn cursor(self) -> Cursor {
        Cursor { walk: self, start: 0, index: 0 }
    }
}

pub(super) struct Cursor {
    walk: Walk,
    start: usize,
    index: usize,
}

impl Cursor {
    /// The next `M` offsets, from `start`.
    #[inline(always)]
    pub(super) fn take<const M: usize>(&mut self, start: *const f32) -> [*const f32; M] {
        let (Walk { outer, run, inner, .. }, mut rows) = (self.walk, [start; M]);
        if self.index + M <= run {
            let first = start.wrapping_add(self.start + self.index * inner);
            self.index += M;
            return std::array::from_fn(|m| first.wrapping_add(m * inner));
        }
        for row in &mut rows {
            if self.index == run {
                (self.start, self.index) = (self.start + outer, 0);
            }
            *row = start.wrapping_add(self.start + self.index * inner);
            self.index += 1;
        }
        rows
    }
}
