//! Each file in `tests/mistakes` makes the mistake that it is named for, and the compiler's answer
//! is beside it. After a change to a message or to the compiler, `TRYBUILD=overwrite` renews those.

use std::fs;
use std::path::{Path, PathBuf};

fn entries(folder: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

#[test]
fn each_mistake_is_one_error_in_the_users_own_code() {
    // The cases run when this is dropped, so what follows reads renewed answers too.
    trybuild::TestCases::new().compile_fail("tests/mistakes/*/*.rs");

    let files = entries("tests/mistakes").flat_map(entries);
    let cases: Vec<_> = files.filter(|file| file.extension().unwrap() == "rs").collect();
    assert!(!cases.is_empty());
    for case in cases {
        let answer = fs::read_to_string(case.with_extension("stderr")).unwrap();
        let is_diagnostic = |line: &&str| line.starts_with("error") || line.starts_with("warning");
        assert_eq!(answer.lines().filter(is_diagnostic).count(), 1, "{answer}");
        let place = answer.lines().find(|line| line.contains("-->")).unwrap();
        assert!(place.contains(case.file_name().unwrap().to_str().unwrap()), "{answer}");
    }
}
