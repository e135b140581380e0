//! Loading real configs from their files, and generated ones of two sizes.

use std::path::PathBuf;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use railkit_config::{Defaults, Dialect, Loader};

fn real(criterion: &mut Criterion) {
    let Some(shared) = std::env::var_os("RAILKIT_SHARED").map(PathBuf::from) else { return };
    let corpus = shared.join("corpus/config");
    criterion.bench_function("config/rtdetr", |bencher| {
        let entry = corpus.join("rtdetr/configs/rtdetr/rtdetr_r18vd_6x_coco.yml");
        bencher.iter(|| Loader::new().load(&entry).unwrap());
    });
    criterion.bench_function("config/lavis", |bencher| {
        let entry = corpus.join("lavis/lavis/projects/blip/train/caption_coco_ft.yaml");
        let defaults = Defaults::read(corpus.join("lavis/defaults.json")).unwrap();
        // Upstream does not validate either.
        let loader = Loader::new().defaults(defaults).skip_validation();
        bencher.iter(|| loader.load(&entry).unwrap());
    });
}

/// Two layers of as many keys, the second all interpolations.
fn generated(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("config");
    for thousands in [10, 100] {
        let keys = 0..thousands * 1000;
        let layer = |entry: fn(u64) -> String| String::from_iter(keys.clone().map(entry));
        group.throughput(Throughput::Elements(keys.end));
        group.bench_function(format!("keys-{thousands}k"), |bencher| {
            let loader = Loader::new()
                .dialect(Dialect::OmegaConf)
                .embed("a", layer(|n| format!("k{n}: {{size: {n}, name: old}}\n")))
                .embed("b", layer(|n| format!("k{n}: {{name: 'v${{.size}}'}}\n")));
            bencher.iter(|| {
                loader.load_layers(["builtin:a", "builtin:b"]).unwrap().resolved().unwrap()
            });
        });
    }
}

criterion_group!(benches, real, generated);
criterion_main!(benches);
