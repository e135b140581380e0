use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

/// A tensor's first values. Random ones depend only on the seed and the tensor's name, so adding a
/// layer leaves the others as they were.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Init {
    /// All the same.
    Constant(f32),
    /// Uniform between minus this bound and the bound.
    Uniform(f32),
    /// Normal around zero, with this standard deviation.
    Normal(f32),
    /// PyTorch's `kaiming_normal_(mode="fan_out")`.
    KaimingFanOut,
    /// PyTorch's `xavier_uniform_`.
    XavierUniform,
}

impl Init {
    pub(crate) fn first_values(self, name: &str, shape: &[usize], seed: u64) -> Vec<f32> {
        // FNV-1a, because the standard library's hash may change between releases.
        let mix = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        rng.set_stream(name.bytes().fold(0xcbf2_9ce4_8422_2325, mix));
        let len = shape.iter().product::<usize>();
        let mut uniform = |bound: f32| -> Vec<f32> {
            (0..len).map(|_| bound * (2.0 * rng.random::<f32>() - 1.0)).collect()
        };
        let [fan_in, fan_out] = [0, 1].map(|axis| len / shape.get(axis).unwrap_or(&1));
        let deviation = match self {
            Init::Constant(value) => return vec![value; len],
            Init::Uniform(bound) => return uniform(bound),
            Init::XavierUniform => return uniform((6.0 / (fan_in + fan_out) as f32).sqrt()),
            Init::Normal(deviation) => deviation,
            Init::KaimingFanOut => (2.0 / fan_out as f32).sqrt(),
        };
        (0..len).map(|_| deviation * rng.sample::<f32, _>(StandardNormal)).collect()
    }
}
