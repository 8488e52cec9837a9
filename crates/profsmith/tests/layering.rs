//! Imports run one way, and the library leaves printing and exiting to the program.

mod support;

use std::path::Path;

use support::{files_in, project};

/// The library's modules, lowest first. Each may use those of its own layer and of lower ones.
/// Counters and heap profiles share the indexed file, and so a layer.
const LAYERS: [&[&str]; 8] = [
    &["error", "llvm", "notice", "wire"],
    &["output", "input", "names"],
    &["merge", "summary", "binary"],
    &["sample", "bolt"],
    &["instr", "memprof"],
    &["profgen"],
    &["analysis"],
    &["watch"],
];

fn sources(folder: &str) -> Vec<String> {
    let expand = |path: String| if Path::new(&path).is_dir() { sources(&path) } else { vec![path] };
    files_in(folder).into_iter().flat_map(expand).filter(|path| path.ends_with(".rs")).collect()
}

/// Each of the library's files but its root: path, layer and code without comments.
fn library() -> impl Iterator<Item = (String, usize, String)> {
    let root = project("crates/profsmith-core/src");
    sources(&root).into_iter().filter(|path| !path.ends_with("lib.rs")).map(move |path| {
        let module = path[root.len() + 1..].split(['/', '\\', '.']).next().unwrap();
        let layer = LAYERS.iter().position(|names| names.contains(&module));
        let layer = layer.unwrap_or_else(|| panic!("{module} has no layer"));
        let text = std::fs::read_to_string(&path).unwrap();
        let code = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
        (path, layer, code)
    })
}

#[test]
fn no_module_uses_a_higher_one() {
    for (path, layer, code) in library() {
        for import in code.split("crate::").skip(1) {
            let used = match import.strip_prefix('{') {
                Some(group) => group.split('}').next().unwrap().split(',').collect(),
                None => vec![import],
            };
            let modules = used
                .iter()
                .filter_map(|item| item.trim().split(|c: char| !c.is_alphanumeric()).next());
            for module in modules {
                assert!(!LAYERS[layer + 1..].concat().contains(&module), "{path} uses {module}");
            }
        }
    }
}

#[test]
fn the_library_neither_prints_nor_exits() {
    for (path, _, code) in library() {
        for call in ["println!", "print!(", "stderr()", "stdout()", "process::exit", "static mut"] {
            assert!(!code.contains(call), "{path} has {call}");
        }
    }
}
