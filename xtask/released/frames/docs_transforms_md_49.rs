use railkit::vision::Sample;
use railkit::vision::transform::{BoxError, Context, Transform};

fn main() -> std::process::ExitCode {
    railkit::main(|registry| {
        example!();
        Ok(())
    })
}
