//! The permutations of torch and numpy. Both are Fisher-Yates on MT19937 and need the whole array.

use rand_mt::Mt;

/// From this length on, `torch.randperm` draws 64-bit numbers in another way.
pub(super) const LIMIT: u64 = u32::MAX as u64 / 20 - 1;

/// `torch.randperm` on the CPU.
pub(super) fn torch(len: usize, seed: u64) -> Vec<u32> {
    let mut mt = Mt::new(seed as u32);
    let mut order: Vec<u32> = (0..len as u32).collect();
    for i in 0..len.saturating_sub(1) {
        order.swap(i, i + mt.next_u32() as usize % (len - i));
    }
    order
}

/// `np.random.seed(seed)`, then `np.random.permutation`.
pub(super) fn numpy(len: usize, seed: u64) -> Vec<u32> {
    let mut mt = Mt::new(seed as u32);
    let mut order: Vec<u32> = (0..len as u32).collect();
    for i in (1..len as u32).rev() {
        let mask = u32::MAX >> i.leading_zeros();
        let other = loop {
            let draw = mt.next_u32() & mask;
            if draw <= i {
                break draw;
            }
        };
        order.swap(i as usize, other as usize);
    }
    order
}
