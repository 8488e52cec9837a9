//! The journal, which tells after a crash whether the last round reached the output.

use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::input::Input;
use crate::output::write_durably;
use crate::{Error, Result};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Entry {
    version: u32,
    /// What the names of the round's inputs have in them.
    round: String,
    /// The BLAKE3 digest of the output without the round, if there is one.
    before: Option<String>,
    /// And with it.
    after: String,
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

pub struct Journal {
    path: PathBuf,
    /// The digest of the output, if it is ours.
    current: Option<String>,
    announced: Option<Entry>,
    frozen: bool,
}

fn digest(output: &[u8]) -> String {
    blake3::hash(output).to_string()
}

fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some).map_err(|error| Error::from(error).in_file(path)),
    }
}

/// A name that no earlier round has had.
pub fn new_round() -> String {
    let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    format!("{:x}x{:x}", now.as_nanos(), std::process::id())
}

pub fn claimed_name(round: &str, index: usize) -> String {
    format!("claimed-{round}-{index}.profraw")
}

fn parse(text: &[u8]) -> Result<Entry> {
    let damaged =
        |error: serde_json::Error| Error::malformed(format!("the journal is damaged: {error}"));
    match serde_json::from_slice::<Versioned>(text).map_err(damaged)?.version {
        VERSION => serde_json::from_slice(text).map_err(damaged),
        other => Err(Error::unsupported(format!(
            "journal version {other} is unknown; {VERSION} can be read"
        ))),
    }
}

impl Journal {
    /// The journal of `output`, and that output if the journal knows it.
    pub fn recover(output: &Path) -> Result<(Self, Option<Input>)> {
        let path = output.with_added_extension("journal");
        let entry = read_if_present(&path)?
            .map(|text| parse(&text).map_err(|error| error.in_file(&path)))
            .transpose()?;
        let mut journal = Self { path, current: None, announced: None, frozen: false };
        let Some(entry) = entry else { return Ok((journal, None)) };
        let Some(bytes) = read_if_present(output)? else { return Ok((journal, None)) };
        let found = digest(&bytes);
        if found != entry.after && Some(&found) != entry.before.as_ref() {
            return Ok((journal, None));
        }
        (journal.current, journal.announced) = (Some(found), Some(entry));
        Ok((journal, Some(Input::memory(output, bytes))))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether a file belongs to the last round, and that round has reached the output.
    pub fn has_counted(&self, file: &Path) -> bool {
        let done =
            self.announced.as_ref().filter(|entry| self.current.as_ref() == Some(&entry.after));
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        done.is_some_and(|entry| name.starts_with(&format!("claimed-{}-", entry.round)))
    }

    /// Records that the output is about to be replaced by `output`, which includes `round`.
    pub fn announce(&mut self, round: String, output: &[u8]) -> Result<()> {
        if self.frozen {
            return Err(Error::incompatible("a round failed halfway; start the watch again")
                .in_file(&self.path));
        }
        let entry =
            Entry { version: VERSION, round, before: self.current.clone(), after: digest(output) };
        write_durably(&self.path, &serde_json::to_vec(&entry).map_err(io::Error::from)?)?;
        self.announced = Some(entry);
        Ok(())
    }

    /// Notes that the announced output is in place.
    pub fn confirm(&mut self) {
        self.current = self.announced.as_ref().map(|entry| entry.after.clone());
    }

    /// Keeps the file as it is from now on, for the next start to recover from.
    pub fn freeze(&mut self) {
        self.frozen = true;
    }
}
