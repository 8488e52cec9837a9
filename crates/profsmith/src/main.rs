//! The `profsmith` program. Under the file name of an LLVM tool, it takes that tool's command line.

mod allocator;
mod args;
mod cmd;
mod output;

use std::process::ExitCode;

fn main() -> ExitCode {
    match args::parse(std::env::args_os()).and_then(cmd::run) {
        Ok(status) => status,
        Err(error) => output::report_failure(&error),
    }
}
