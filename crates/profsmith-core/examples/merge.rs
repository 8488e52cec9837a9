//! Merges profiles of any kind: `merge OUTPUT INPUT... [-- PROFILED_BINARY...]`.

use std::error::Error;
use std::path::PathBuf;

use profsmith_core::input::{Input, Kind, leading_kind};
use profsmith_core::memprof::ProfiledBinary;
use profsmith_core::merge::Job;
use profsmith_core::output::write_file;
use profsmith_core::{bolt, instr, sample};

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args_os().skip(1);
    let output = PathBuf::from(arguments.next().ok_or("no output is named")?);
    let inputs: Vec<_> = arguments.by_ref().take_while(|it| it != "--").map(Input::file).collect();
    let job = Job::new(&inputs);
    let notices = match leading_kind(&inputs).ok_or("no input is a profile")? {
        Kind::Instr | Kind::MemProf => {
            let mut options = instr::MergeOptions::default();
            let binaries = arguments.map(|path| ProfiledBinary::open(&Input::file(path)));
            options.heap.binaries = binaries.collect::<Result<_, _>>()?;
            let merged = instr::merge(job, &options)?;
            let writer = instr::IndexedWriter::new(merged.profile, &Default::default())?;
            write_file(&output, |out| writer.write(out))?;
            [&merged.notices, writer.notices()].concat()
        }
        Kind::Sample => {
            let merged = sample::merge(job)?;
            [merged.notices, merged.profile.save(&output, &Default::default())?].concat()
        }
        Kind::Bolt => {
            let merged = bolt::merge(job, &Default::default())?;
            write_file(&output, |out| merged.profile.write(out))?;
            merged.notices
        }
    };
    notices.iter().for_each(|notice| eprintln!("warning: {notice}"));
    Ok(())
}
