//! Copies the manual for `src/guides.rs`, with each snippet inside its surroundings.
//!
//! Only rustdoc hides the lines that start with `#`, and the manual is read elsewhere. So a page has
//! them in a comment above the snippet, with `…` in the snippet's place.
//!
//! The tutorial's snippets are the parts of one file, so they are joined into one doctest.

use std::path::PathBuf;
use std::{env, fs, io};

const OPENING: &str = "<!-- doctest\n";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=../docs");
    let copies = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    for entry in fs::read_dir("../docs")? {
        let entry = entry?;
        if entry.path().extension().is_some_and(|it| it == "md") {
            let page = fs::read_to_string(entry.path())?.replace("\r\n", "\n");
            let page = page.replace(r#"var("DATABASE_URL")"#, r#"var("EVENTBUS_TEST_POSTGRES")"#);
            let is_tutorial = entry.file_name() == "tutorial.md";
            let copy = if is_tutorial { join_snippets(&page) } else { surround_all(&page) };
            fs::write(copies.join(entry.file_name()), copy)?;
        }
    }
    Ok(())
}

fn join_snippets(page: &str) -> String {
    let snippets = page.split("```rust\n").skip(1).filter_map(|it| it.split("```").next());
    format!("```rust,test_harness\n{}```\n", String::from_iter(snippets))
}

fn surround_all(page: &str) -> String {
    let mut parts = page.split(OPENING);
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |page, part| page + &surround(part).expect("a snippet follows each comment"))
}

fn surround(part: &str) -> Option<String> {
    let (surroundings, rest) = part.split_once("-->\n```")?;
    let (language, rest) = rest.split_once('\n')?;
    let (before, after) = surroundings.split_once("…\n")?;
    let (snippet, rest) = rest.split_once("```")?;
    Some(format!("```{language}\n{before}{snippet}{after}```{rest}"))
}
