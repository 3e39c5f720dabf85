//! The command line, as far as it needs no store.
//!
//! Cargo builds a binary only for its own package's tests. This one shares its name with the tests
//! in `tests/tests/operations`, so that `--test operations` builds the binary for those too.

use std::process::{Command, Output};

fn eventbus(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_eventbus"));
    command.args(arguments).env_clear();
    command
}

/// The exit code, and all that was printed.
fn ending(command: &mut Command) -> (i32, String) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    (status.code().unwrap(), String::from_utf8([stdout, stderr].concat()).unwrap())
}

#[test]
fn the_manual_names_every_command_and_option() {
    let manual = include_str!("../../docs/command-line.md");
    let (mut unread, mut read) = (vec![Vec::<String>::new()], 0);
    while let Some(path) = unread.pop() {
        let (code, help) = ending(eventbus(&[]).args(&path).arg("-h"));
        assert_eq!(code, 0, "{help}");
        assert!(manual.contains(&path.join(" ")), "the manual lacks {path:?}");
        let words = help.split(|c: char| !c.is_ascii_lowercase() && c != '-');
        for option in words.filter(|word| word.starts_with("--")) {
            assert!(manual.contains(option), "the manual lacks {option} of {path:?}");
        }
        let commands = help.lines().skip_while(|line| *line != "Commands:").skip(1);
        let commands = commands.map_while(|line| line.split_whitespace().next());
        for command in commands.filter(|command| *command != "help") {
            unread.push([&path[..], &[command.to_owned()]].concat());
        }
        read += 1;
    }
    assert!(read > 15, "only {read} pages of help were found");
}

#[test]
fn each_shell_gets_completions() {
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let (code, script) = ending(&mut eventbus(&["completions", shell]));
        assert_eq!(code, 0);
        assert!(script.contains("dead-letters") && script.contains("correlation-id"), "{script}");
    }
}

#[test]
fn a_missing_or_foreign_url_is_a_mistake_that_names_the_fix() {
    for url in ["", "events.db", "memory:", "mysql://shop:hunter2@/shop"] {
        let (code, said) = ending(eventbus(&["status"]).env("DATABASE_URL", url));
        assert_eq!(code, 2, "{said}");
        assert!(said.contains("sqlite://events.db") && !said.contains("hunter2"), "{said}");
    }
}

#[test]
fn a_password_is_not_printed_wherever_it_is_put() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = &format!("postgres://shop:hunter2@{}/shop", server.local_addr().unwrap());
    for arguments in [
        &["--help"][..],
        &["dashboard", "--help"],
        &[url, "status"],
        &["status", url],
        &["status", "--uri", url],
        &["dead-letters", "list", &format!("--consumer={url}")],
        &["status", "--url", &url.replace('@', "/unescaped@")],
        &["status", "--url", &format!("{url}?sslmode=maybe")],
    ] {
        let mut command = eventbus(arguments);
        command.env("DATABASE_URL", url).env("EVENTBUS_DASHBOARD_TOKEN", "hunter2");
        let (code, said) = ending(&mut command);
        assert_eq!(code, if arguments.contains(&"--help") { 0 } else { 2 }, "{said}");
        assert!(!said.contains("hunter2"), "{arguments:?}: {said}");
    }
}

#[test]
fn a_bulk_command_needs_to_be_told_what_it_is_for() {
    let wrong = [["--consumer", ""], ["--error", ""], ["--name", "a.*"], ["a-reference", "--all"]];
    for choice in wrong.iter().map(|choice| &choice[..]).chain([&[][..]]) {
        let (code, said) = ending(eventbus(&["dead-letters", "discard", "--yes"]).args(choice));
        assert_eq!(code, 2);
        assert!(said.contains("try '--help'"), "{choice:?}: {said}");
    }
}

#[test]
fn a_time_without_a_zone_is_refused_with_examples() {
    for time in ["2026-03-01 09:30", "01/03/2026", "yesterday", "999999999999999years"] {
        let (code, said) = ending(&mut eventbus(&["seek", "billing", "--to", time]));
        assert_eq!(code, 2);
        assert!(said.contains("2026-03-01T09:30Z"), "{said}");
    }
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    for arguments in [&["completions", "bash"][..], &["migrate", "--sql", "postgres"], &["--help"]]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(ending(eventbus(arguments).stdout(writer)), (0, String::new()));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_an_error() {
    let full = std::fs::File::create("/dev/full").unwrap();
    let (code, said) = ending(eventbus(&["migrate", "--sql", "sqlite"]).stdout(full));
    assert_eq!(code, 1);
    assert!(said.contains("cannot write the output"), "{said}");
}
