use railkit_kernels::ops::{
    Dims, InputGradient, NormAffine, NormGradientSums, NormSlopes, NormSums,
};

use crate::harness::agree;

#[test]
fn every_step_of_a_batch_norm() {
    let sizes = [Dims::new(1, 1, 2, 1), Dims::new(3, 23, 29, 19), Dims::new(2, 3, 3, 2051)];
    for (index, variant) in [1, 2, 7, 8, 13, 14].into_iter().enumerate() {
        let (dims, batch) = (sizes[index % 3], index < 4);
        agree(&format!("{dims}, variant {variant}"), |case| {
            let (input, mut gradient) = (case.maps(dims), case.gradient(dims));
            let [gamma, beta, mut mean, mut grad_gamma, mut grad_beta] =
                [(); 5].map(|()| case.floats(dims.c));
            let [mut sums, mut affine, mut slopes] =
                [2 * dims.c + 1, 4 * dims.c, 3 * dims.c].map(|len| case.table(len));
            let (mut variance, device) = (case.device.upload(&vec![0.7f32; dims.c])?, &case.device);

            device.run(NormSums { dims, input: input.span(), sums: sums.span_mut() })?;
            device.run(NormAffine {
                sums: batch.then(|| sums.span()),
                gamma: gamma.span(),
                beta: beta.span(),
                running_mean: mean.span_mut(),
                running_var: variance.span_mut(),
                momentum: 0.1,
                eps: 1e-5,
                affine: affine.span_mut(),
            })?;
            let InputGradient { values, activation_backward, .. } = gradient.get(variant);
            device.run(NormGradientSums {
                dims,
                grad: values,
                activation_backward: activation_backward.unwrap(),
            })?;
            let mut results = gradient.results();
            device.run(NormSlopes {
                sums: results[1].span(),
                batch_sums: batch.then(|| results[1].span()),
                affine: affine.span(),
                grad_gamma: Some(grad_gamma.span_mut()),
                grad_beta: Some(grad_beta.span_mut()),
                accumulate: index % 2 == 1,
                slopes: slopes.span_mut(),
            })?;
            results.extend([sums, affine, mean, variance, grad_gamma, grad_beta, slopes]);
            Ok(results)
        });
    }
}
