//! The rules of `docs/architecture.md` about which folder may use which.

use std::path::{Path, PathBuf};

/// A module may name those of its own row and of the rows below it.
const LAYERS: [&[&str]; 12] = [
    &["contracts", "dashboard", "private", "testing"],
    &["saga"],
    &["broker"],
    &["admin"],
    &["schedule"],
    &["kafka"],
    &["drivers", "engine"],
    &["runtime"],
    &["store", "telemetry"],
    &["scheduler"],
    &["consumer"],
    &["bus", "error", "event", "health", "signal", "text", "time"],
];

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../eventbus/src")
}

/// Each line of code in a module, after its file's name. Comments may link to anything.
fn code_of(path: &Path) -> Vec<String> {
    if path.is_dir() {
        return path.read_dir().unwrap().flat_map(|it| code_of(&it.unwrap().path())).collect();
    }
    if path.extension().is_none_or(|it| it != "rs") {
        return Vec::new();
    }
    let text = std::fs::read_to_string(path).unwrap();
    let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
    code.map(|line| format!("{}: {line}", path.file_name().unwrap().display())).collect()
}

#[track_caller]
fn assert_never_names(module: &str, banned: &[String]) {
    let folder = source().join(module);
    let code = code_of(&if folder.is_dir() { folder } else { folder.with_extension("rs") });
    assert!(!code.is_empty(), "there is no {module}");
    let found: Vec<_> =
        code.iter().filter(|it| banned.iter().any(|ban| it.contains(ban))).collect();
    assert!(found.is_empty(), "in {module}: {found:#?}");
}

fn paths(layers: &[&[&str]]) -> Vec<String> {
    layers.concat().iter().map(|module| format!("crate::{module}::")).collect()
}

#[test]
fn every_module_has_its_layer_and_names_none_above_it() {
    for entry in source().read_dir().unwrap() {
        let name = entry.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned();
        let layer = LAYERS.iter().position(|layer| layer.contains(&&*name));
        match layer {
            Some(layer) => assert_never_names(&name, &paths(&LAYERS[..layer])),
            None => assert!(["bin", "lib"].contains(&&*name), "{name} is in no layer"),
        }
    }
}

#[test]
fn the_runtime_knows_no_feature_and_no_particular_store() {
    let banned = [
        "#[cfg(feature",
        "cfg(sql",
        "cfg(kafka",
        "cfg(not",
        "cfg_attr",
        "store::sql",
        "store::memory",
        "store::postgres",
        "sqlx",
        "Kafka",
    ];
    assert_never_names("runtime", &banned.map(String::from));
}

#[test]
fn the_shared_sql_store_does_not_name_its_back_ends() {
    assert_never_names("store/sql", &["postgres::", "sqlite::"].map(String::from));
}

#[test]
fn the_command_line_and_the_dashboard_use_only_the_public_api() {
    assert_never_names("bin", &["__private".to_owned()]);
    let mut inner = paths(&LAYERS[1..]);
    inner.retain(|path| path != "crate::text::");
    assert_never_names("dashboard", &inner);
}
