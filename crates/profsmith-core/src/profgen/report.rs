//! What became of a trace's samples.

use std::fmt;

use crate::Notice;

/// How many samples were used, and why the others were not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Those that add to the counts.
    pub used: u64,
    /// Those that never touch the binary's code.
    pub outside: u64,
    /// Those whose call stack was taken while a function had no frame.
    pub frameless: u64,
    /// Those without branch records, in a recording where others have them.
    pub branchless: u64,
    /// Those of other processes than the chosen one.
    pub other_process: u64,
}

impl Usage {
    /// All samples.
    pub fn total(&self) -> u64 {
        self.unused().iter().fold(self.used, |total, (count, _)| total.saturating_add(*count))
    }

    fn unused(&self) -> [(u64, &'static str); 4] {
        [
            (self.outside, "outside the binary"),
            (self.frameless, "in a prologue or epilogue, where the call stack is unreliable"),
            (self.branchless, "without branch records"),
            (self.other_process, "in other processes"),
        ]
    }
}

/// A part of a whole, as a percentage.
pub(super) fn share(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = self.total();
        write!(f, "used {} of {total} samples ({})", self.used, share(self.used, total))?;
        for (count, reason) in self.unused().into_iter().filter(|&(count, _)| count > 0) {
            write!(f, "; {count} ({}) {reason}", share(count, total))?;
        }
        Ok(())
    }
}

/// What there is to say besides the profile.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// What became of the samples. All is 0 if the input was no trace.
    pub usage: Usage,
    /// What the user should know.
    pub notices: Vec<Notice>,
    /// The addresses behind some of the notices.
    pub details: Vec<Notice>,
    /// The path and address of every mapping, if they were asked for.
    pub mappings: Vec<(String, u64)>,
    /// The least count per line among the functions that hold most of the samples.
    pub density: f64,
}
