//! Where things go: results to stdout or a file, all else to stderr.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use profsmith_core::output::{BUFFER_SIZE, write_file};
use serde::Serialize;

/// Writes a result to a file, atomically, or to stdout for `-`. A closed pipe ends it quietly.
pub fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    if path.as_os_str() != "-" {
        return Ok(write_file(path, fill)?);
    }
    let mut out = BufWriter::with_capacity(BUFFER_SIZE, io::stdout().lock());
    match fill(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("standard output"),
    }
}

/// Writes a value as one JSON document.
pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write(path, |out| {
        let mut out = BufWriter::with_capacity(BUFFER_SIZE, out);
        serde_json::to_writer(&mut out, value)?;
        writeln!(out).and_then(|()| out.flush())
    })
}

/// Prints a warning for each message.
pub fn warn(messages: impl IntoIterator<Item = impl Display>) {
    print_all("warning", messages);
}

fn print_all(severity: &str, messages: impl IntoIterator<Item = impl Display>) {
    let mut stderr = BufWriter::new(io::stderr().lock());
    for message in messages {
        // There is nowhere left to report a failure of stderr.
        let _ = writeln!(stderr, "{severity}: {message}");
    }
}

/// Prints why the program ends, and gives its exit status.
pub fn report_failure(error: &anyhow::Error) -> ExitCode {
    match error.downcast_ref::<clap::Error>() {
        Some(usage) => {
            let _ = usage.print();
            ExitCode::from(u8::from(usage.use_stderr()))
        }
        None => {
            print_all("error", format!("{error:#}").lines());
            ExitCode::FAILURE
        }
    }
}

/// A progress bar on stderr that appears only on a terminal, and only when the work is long.
pub struct Progress {
    total: u64,
    done: AtomicU64,
    show_from: Option<Instant>,
    bar: OnceLock<ProgressBar>,
}

impl Progress {
    const DELAY: Duration = Duration::from_millis(500);

    pub fn new(total: u64) -> Self {
        let show_from = io::stderr().is_terminal().then(|| Instant::now() + Self::DELAY);
        Self { total, done: AtomicU64::new(0), show_from, bar: OnceLock::new() }
    }

    pub fn advance(&self, amount: u64) {
        let done = self.done.fetch_add(amount, Ordering::Relaxed) + amount;
        if self.show_from.is_some_and(|time| Instant::now() >= time) {
            self.bar.get_or_init(|| self.new_bar()).set_position(done);
        }
    }

    fn new_bar(&self) -> ProgressBar {
        let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len}, {eta} left");
        ProgressBar::new(self.total)
            .with_style(style.expect("the template is valid"))
            .with_finish(ProgressFinish::AndClear)
    }
}
