//! `profsmith generate`: man pages and shell completions, from the definition of the options.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap_complete::{Generator, Shell};
use clap_mangen::Man;

use crate::{args, output};

#[derive(clap::Subcommand)]
pub enum Args {
    /// Write a man page for each command
    Man {
        /// Where the pages go; it is created if need be
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// Print the script that completes commands and options in a shell
    Completions {
        /// The shell that will read it
        shell: Shell,
    },
}

pub fn run(args: &Args) -> Result<()> {
    let mut program = args::definition(None).bin_name("profsmith").disable_help_subcommand(true);
    program.build();
    match args {
        Args::Man { folder } => {
            fs::create_dir_all(folder).with_context(|| folder.display().to_string())?;
            write_pages(&program, folder)
        }
        Args::Completions { shell } => {
            // The generators panic on a closed pipe.
            let mut script = Vec::new();
            shell.generate(&program, &mut script);
            output::write(Path::new("-"), |out| out.write_all(&script))
        }
    }
}

fn write_pages(command: &clap::Command, folder: &Path) -> Result<()> {
    let page = Man::new(command.clone()).source(concat!("profsmith ", env!("CARGO_PKG_VERSION")));
    output::write(&folder.join(page.get_filename()), |out| page.render(out))?;
    command.get_subcommands().try_for_each(|command| write_pages(command, folder))
}
