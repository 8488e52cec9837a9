//! The blocks of commands in the manual's pages.

use std::fs;

use crate::support::{files_in, project};

/// On the line before a block, with a reason after it, this keeps the block from being run.
const NOT_RUN: &str = "<!-- not run: ";

pub struct Block {
    pub heading: String,
    pub commands: String,
    /// For a `console` block, what it shows after its `$` line.
    pub output: Option<String>,
}

/// Every page, as a path below the project's root.
pub fn pages() -> Vec<String> {
    let paths = files_in(project("docs")).into_iter().filter(|path| path.ends_with(".md"));
    paths.map(|path| path[project("").len()..].to_owned()).chain(["README.md".into()]).collect()
}

/// A page's `sh` and `console` blocks.
pub fn blocks(page: &str) -> Vec<Block> {
    let text = fs::read_to_string(project(page)).unwrap();
    let (mut blocks, mut heading, mut previous) = (Vec::new(), "", "");
    let mut lines = text.lines();
    while let Some(line) = lines.next() {
        heading = line.strip_prefix("## ").unwrap_or(heading);
        let reason = std::mem::replace(&mut previous, line).strip_prefix(NOT_RUN);
        let Some(language) = line.trim_start().strip_prefix("```") else { continue };
        let body = lines.by_ref().take_while(|line| line.trim_start() != "```");
        let body: String = body.flat_map(|line| [line, "\n"]).collect();
        if let Some(reason) = reason {
            assert!(reason.contains(char::is_alphabetic), "{page}: no reason not to run:\n{body}");
            continue;
        }
        let (commands, output) = match language {
            "sh" => (body.as_str(), None),
            "console" => {
                let (prompt, output) = body.split_once('\n').unwrap();
                (prompt.strip_prefix("$ ").unwrap(), Some(output.to_owned()))
            }
            _ => {
                let starts = ["$ ", "profsmith ", "cargo ", "clang"];
                let is_command = |line: &str| starts.iter().any(|start| line.starts_with(start));
                assert!(!body.lines().any(is_command), "{page}: mark this as `sh`:\n{body}");
                continue;
            }
        };
        blocks.push(Block { heading: heading.to_owned(), commands: commands.to_owned(), output });
    }
    blocks
}
