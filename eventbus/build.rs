//! Defines `cfg(sql)`: at least one SQL engine is built.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(sql)");
    if cfg!(any(feature = "sqlite", feature = "postgres")) {
        println!("cargo::rustc-cfg=sql");
    }
}
