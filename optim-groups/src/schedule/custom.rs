use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

type Factor = dyn Fn(u64, u64) -> f64 + Send + Sync;

/// The function of [`Decay::custom`](crate::Decay::custom). It equals only its own clones.
// A schedule has no state that a panic could leave half changed.
pub struct CustomCurve(AssertUnwindSafe<Arc<Factor>>);

impl CustomCurve {
    pub(super) fn new(factor: impl Fn(u64, u64) -> f64 + Send + Sync + 'static) -> Self {
        Self(AssertUnwindSafe(Arc::new(factor)))
    }

    pub(super) fn factor(&self, step: u64, steps_per_epoch: u64) -> f64 {
        (*self.0)(step, steps_per_epoch)
    }
}

impl Clone for CustomCurve {
    fn clone(&self) -> Self {
        Self(AssertUnwindSafe(Arc::clone(&self.0)))
    }
}

impl PartialEq for CustomCurve {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// Without its address, so that all ranks and all starts of a run describe it alike.
impl fmt::Debug for CustomCurve {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CustomCurve").finish_non_exhaustive()
    }
}
