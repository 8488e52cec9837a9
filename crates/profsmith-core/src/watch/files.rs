//! The files of a watched folder, and whether their writers have finished.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::input::{Collector, Kind};
use crate::output::sync_folder_of;
use crate::{Error, Result};

/// What changes when a file is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    size: u64,
    modified: SystemTime,
}

impl Stamp {
    fn of(path: &Path) -> io::Result<Self> {
        let metadata = fs::metadata(path)?;
        Ok(Self { size: metadata.len(), modified: metadata.modified()? })
    }
}

/// Whether any process has a file open or mapped for writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writers {
    None,
    Some,
    Unknown,
}

pub struct Candidate {
    pub path: PathBuf,
    pub stamp: Stamp,
}

/// Every file below `folder` but the `excluded`.
pub fn scan<'a>(folder: &Path, excluded: impl Iterator<Item = &'a Path>) -> Result<Vec<Candidate>> {
    let mut collector = Collector::default();
    excluded.for_each(|path| collector.exclude(path));
    collector.add(folder, NonZeroU64::MIN)?;
    let paths = collector.finish().0.into_iter().map(|input| input.path().to_owned());
    // A file may vanish between the listing and this look.
    Ok(paths.filter_map(|path| Some(Candidate { stamp: Stamp::of(&path).ok()?, path })).collect())
}

impl Candidate {
    /// Whether the file can be counted before the end. Only raw profiles can, as only their
    /// structure shows that they are complete. `claimable` says that it will be renamed.
    pub fn is_finished(&self, claimable: bool) -> bool {
        let name = self.path.file_name().unwrap_or_default().as_encoded_bytes();
        let is_raw = || {
            let mut head = [0; 8];
            File::open(&self.path).and_then(|mut file| file.read_exact(&mut head)).is_ok()
                && Kind::is_raw(&head)
        };
        let shared = match other_numbers_beside_pool(name) {
            Some(has_process_id) => !(has_process_id && claimable),
            None => false,
        };
        self.stamp.size > 0 && !shared && is_raw() && self.writers() == Writers::None
    }

    pub fn writers(&self) -> Writers {
        File::open(&self.path).map_or(Writers::Unknown, |file| writers(&file))
    }

    pub fn is_untouched(&self) -> bool {
        self.writers() != Writers::Some
            && Stamp::of(&self.path).is_ok_and(|stamp| stamp == self.stamp)
    }

    pub fn renamed(&self, name: &str) -> Result<Self> {
        let path = self.path.with_file_name(name);
        fs::rename(&self.path, &path).map_err(|error| Error::from(error).in_file(&self.path))?;
        Ok(Self { path, stamp: self.stamp })
    }
}

/// For a name with what `%m` expands to, a long signature, `_` and a pool number: whether it has
/// another number that stands alone, as `%p` gives.
fn other_numbers_beside_pool(name: &[u8]) -> Option<bool> {
    const SIGNATURE_DIGITS: usize = 8;
    let runs: Vec<_> = name.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).collect();
    let is_number = |run: &[u8]| run[0].is_ascii_digit();
    let pool = runs
        .windows(3)
        .position(|run| is_number(run[0]) && run[0].len() >= SIGNATURE_DIGITS && run[1] == b"_")?;
    let stands_alone = |at: usize| {
        let before = at.checked_sub(1).and_then(|before| runs[before].last());
        let after = runs.get(at + 1).map(|run| &run[0]);
        !before.into_iter().chain(after).any(u8::is_ascii_alphabetic)
    };
    Some(
        (0..runs.len())
            .any(|at| !(pool..pool + 3).contains(&at) && is_number(runs[at]) && stands_alone(at)),
    )
}

/// The kernel grants a read lease only if nobody can write the file, in any container.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn writers(file: &File) -> Writers {
    use std::os::fd::AsRawFd;
    const F_SETSIG: libc::c_int = 10;
    let descriptor = file.as_raw_fd();
    // SAFETY: both calls take only integers and an open descriptor. The lease ends when the file
    // is closed; a writer that breaks it before that sends SIGURG, which is ignored, not SIGIO.
    let status = unsafe {
        libc::fcntl(descriptor, F_SETSIG, libc::SIGURG);
        libc::fcntl(descriptor, libc::F_SETLEASE, libc::F_RDLCK)
    };
    match (status, io::Error::last_os_error().kind()) {
        (0, _) => Writers::None,
        (_, io::ErrorKind::WouldBlock) => Writers::Some,
        _ => Writers::Unknown,
    }
}

#[cfg(not(target_os = "linux"))]
fn writers(_: &File) -> Writers {
    Writers::Unknown
}

pub fn sync_folders<'a>(files: impl Iterator<Item = &'a PathBuf>) -> Result<()> {
    let mut seen = BTreeSet::new();
    let mut one_of_each = files.filter(|file| seen.insert(file.parent()));
    one_of_each
        .try_for_each(|file| sync_folder_of(file).map_err(|error| Error::from(error).in_file(file)))
}

pub fn delete(files: &[PathBuf]) -> Result<()> {
    for file in files {
        fs::remove_file(file).map_err(|error| Error::from(error).in_file(file))?;
    }
    sync_folders(files.iter())
}

#[cfg(test)]
mod tests {
    #[test]
    fn pools_are_told_by_their_names() {
        let cases = [
            ("1234.profraw", None),
            ("run_12_3.profraw", None),
            ("default_15853201381332895877_0.profraw", Some(false)),
            ("sha256-15853201381332895877_3.profraw", Some(false)),
            ("default_15853201381332895877_0_4711.profraw", Some(true)),
            ("crate-4711-15853201381332895877_3.profraw", Some(true)),
        ];
        for (name, expected) in cases {
            assert_eq!(super::other_numbers_beside_pool(name.as_bytes()), expected, "{name}");
        }
    }
}
