//! Defines `cfg(sql)`: at least one SQL engine is built; and `cfg(kafka)`: so is Kafka, which needs one.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(sql, kafka)");
    if cfg!(any(feature = "sqlite", feature = "postgres")) {
        println!("cargo::rustc-cfg=sql");
        if cfg!(feature = "kafka") {
            println!("cargo::rustc-cfg=kafka");
        }
    }
}
