//! The reference pages that are made from the program. `NYL_UPDATE_DOCS=1` rewrites them.

use std::fmt::Write;
use std::fs;

use nyl_compiler::codes::SUBJECTS;

use crate::sandbox::{Sandbox, repository_root};

fn check(page: &str, text: &str) {
    let path = repository_root().join("docs").join(page);
    if std::env::var_os("NYL_UPDATE_DOCS").is_some() {
        fs::write(&path, text).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == text,
        "docs/{page} is out of date: run this test with NYL_UPDATE_DOCS=1"
    );
}

fn describe(sandbox: &Sandbox, command: &[&str], page: &mut String) {
    let help = sandbox.nyl(&[command, &["-h"]].concat()).succeeds().stdout;
    // The flags that every command has are shown once.
    let sections =
        help.trim_end().split("\n\n").filter(|section| command.is_empty() || !section.starts_with("Output:"));
    let text = sections.collect::<Vec<_>>().join("\n\n").replace(" (see more with '--help')", "");
    let lines: Vec<_> = text.lines().map(str::trim_end).filter(|line| !line.contains("-h, --help")).collect();
    write!(
        page,
        "\n## {}\n\n```text\n{}\n```\n",
        [&["nyl"], command].concat().join(" "),
        lines.join("\n").trim_end_matches("\n\nOptions:")
    )
    .unwrap();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    for name in listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help") {
        describe(sandbox, &[command, &[name]].concat(), page);
    }
}

#[test]
fn the_command_reference_is_the_programs_help() {
    let mut page = String::from("# Commands\n\nThe help of each command, as the program prints it.\n");
    describe(&Sandbox::empty(), &[], &mut page);
    check("commands.md", &page);
}

#[test]
fn the_code_reference_has_every_code_once() {
    let mut page = String::from(
        "# Error codes\n\nEvery error and warning has one of these codes. A code keeps its meaning in later releases.\n",
    );
    for (heading, codes) in SUBJECTS {
        write!(page, "\n## {heading}\n\n| Code | Meaning | Usual fix |\n| --- | --- | --- |\n").unwrap();
        for code in *codes {
            assert!(!page.contains(&format!("| `{code}` |")), "{code} is declared twice");
            writeln!(
                page,
                "| `{code}` | {} | {} |",
                code.meaning().replace('|', "\\|"),
                code.fix().replace('|', "\\|")
            )
            .unwrap();
        }
    }
    check("codes.md", &page);
}
