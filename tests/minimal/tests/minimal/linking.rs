//! Events and consumers are collected at link time.

use std::path::Path;
use std::process::Command;

use eventbus::{Memory, event};
use serde::{Deserialize, Serialize};

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn assert_both_consumers_ran(output: &str) {
    for expected in [
        r#"consumers=["eventbus_minimal.in_another_crate", "linked.in_another_module"]"#,
        "handled in another crate: 7",
        "handled in another module: 7",
    ] {
        assert_eq!(output.matches(expected).count(), 1, "{expected} in:\n{output}");
    }
    assert!(!output.contains("WARN"), "{output}");
}

#[test]
fn consumers_in_other_modules_and_crates_are_found_and_logged() {
    assert_both_consumers_ran(&output_of(&mut Command::new(env!("CARGO_BIN_EXE_linked"))));
}

#[test]
fn link_time_optimisation_keeps_the_consumers() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "run",
        "--release",
        "--offline",
        "--package",
        "eventbus-minimal",
        "--bin",
        "linked",
    ]);
    cargo.arg("--target-dir").arg(Path::new(env!("CARGO_TARGET_TMPDIR")).join("lto"));
    // What matters is that the whole program is optimised and stripped of dead code, not how well.
    for setting in ["lto='fat'", "opt-level=1", "strip=true"] {
        cargo.arg("--config").arg(format!("profile.release.{setting}"));
    }
    assert_both_consumers_ran(&output_of(&mut cargo));
}

#[test]
fn a_program_without_consumers_is_warned_of_the_linking_trap() {
    let output = output_of(&mut Command::new(env!("CARGO_BIN_EXE_unlinked")));
    let warning = output.lines().find(|line| line.contains("WARN")).expect(&output);
    assert!(warning.contains("no consumer is linked"), "{warning}");
    assert!(warning.contains("`use that_crate as _;`"), "{warning}");
}

#[event(name = "door.shut.v1")]
#[derive(Serialize, Deserialize)]
struct Shut;

#[event(name = "door.shut.v1")]
#[derive(Serialize, Deserialize)]
struct Closed;

#[tokio::test]
async fn two_types_under_one_name_fail_run_although_neither_is_used() {
    let error = eventbus::run(Memory).await.unwrap_err().to_string();
    for name in ["minimal::linking::Shut", "minimal::linking::Closed", "door.shut.v1"] {
        assert!(error.contains(name), "{error}");
    }
}
