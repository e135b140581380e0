//! Every Rust example of the released manual in one program, which is cheaper to link than one each.
//!
//! The variable `EXAMPLE` names the place of the one to run. Without it, this is `railkit` itself.

use std::process::ExitCode;

include!(concat!(env!("OUT_DIR"), "/examples.rs"));

fn main() -> ExitCode {
    let Ok(wanted) = std::env::var("EXAMPLE") else { return railkit::main(|_| Ok(())) };
    let (_, run) = EXAMPLES.iter().find(|(place, _)| *place == wanted).expect("no such example");
    run()
}
