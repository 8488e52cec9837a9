//! Man pages and shell completions cover what `--help` lists.

mod support;

use support::Scratch;

/// The first word of each line in the help's list of commands.
fn commands(scratch: &Scratch) -> Vec<String> {
    let help = scratch.run(&["--help"]).text();
    let list = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = list.map_while(|line| line.split_whitespace().next());
    let names: Vec<_> = names.filter(|name| *name != "help").map(str::to_owned).collect();
    assert!(names.len() > 10, "{help}");
    names
}

/// A command's long options, without their dashes.
fn options(scratch: &Scratch, command: &str) -> Vec<String> {
    let help = scratch.run(&[command, "--help"]).text();
    let lines = help.lines().map(str::trim_start).filter(|line| line.starts_with('-'));
    let names = lines.filter_map(|line| line.split_once("--")?.1.split([' ', '=', '[']).next());
    let names: Vec<_> = names.map(str::to_owned).collect();
    assert!(names.contains(&"help".to_owned()), "{help}");
    names
}

#[test]
fn each_command_has_a_man_page_with_all_its_options() {
    let scratch = Scratch::new();
    scratch.run(&["generate", "man", "new/man1"]).is_quiet();
    let page = |name: &str| {
        let roff = scratch.read(&format!("new/man1/{name}.1"));
        String::from_utf8(roff).unwrap().replace("\\-", "-")
    };
    for command in commands(&scratch) {
        assert!(page("profsmith").contains(&format!("profsmith-{command}(1)")), "{command}");
        let page = page(&format!("profsmith-{command}"));
        assert!(page.contains(&format!("\\fBprofsmith {command}\\fR")), "{page}");
        for option in options(&scratch, &command) {
            assert!(page.contains(&format!("\\fB--{option}\\fR")), "{command} --{option}");
        }
    }
}

#[test]
fn each_shell_gets_every_option() {
    let scratch = Scratch::new();
    let options: Vec<_> = commands(&scratch).iter().flat_map(|it| options(&scratch, it)).collect();
    for (shell, prefix) in [("bash", "--"), ("zsh", "--"), ("fish", "-l "), ("powershell", "--")] {
        let script = scratch.run(&["generate", "completions", shell]).is_quiet().text();
        for option in &options {
            assert!(script.contains(&format!("{prefix}{option}")), "{shell}: --{option}");
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn bash_completes_commands_options_and_values() {
    let scratch = Scratch::new();
    scratch.write("script", scratch.run(&["generate", "completions", "bash"]).text());
    let press_tab = r#"source ./script; COMP_WORDS=("$0" "$@") COMP_CWORD=$#
        _profsmith "$0" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
    for (words, expected) in [
        (&["ret"][..], "retarget\n"),
        (&["merge", "--fail"], "--failure-mode\n"),
        (&["merge", "--failure-mode", "w"], "warn\n"),
    ] {
        let args = [&["-c", press_tab, "profsmith"], words].concat();
        assert_eq!(scratch.tool("bash", &args).text(), expected);
    }
}

#[test]
fn what_cannot_be_generated_is_an_error() {
    let scratch = Scratch::new();
    scratch.write("taken", "");
    scratch.run(&["generate", "man", "taken"]).fails(&["taken: "]);
    scratch.run(&["generate", "completions", "csh"]).fails(&["csh", "zsh"]);
}
