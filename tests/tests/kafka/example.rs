//! The example that runs one module on every engine.

use eventbus_tests::support::{SqliteFile, output_of};
use tokio::process::Command;

use crate::fixture::*;

#[tokio::test]
async fn one_module_does_the_same_on_all_four_engines() {
    let (file, postgres, site) = (SqliteFile::new(), Site::new().await, Site::new().await);
    let kafka = [&*site.url, &site.brokers, &site.prefix];
    for arguments in [&["memory:"][..], &[&file.url()], &[&postgres.url], &kafka] {
        let mut example = Command::new(env!("CARGO_BIN_EXE_engines-example"));
        let printed = within("the example", output_of(example.args(arguments))).await;
        let expected = "parcel 1: picked up, sorted, delivered\n\
                        parcel 2: picked up, sorted\n\
                        parcel 3: picked up, delivered\n\
                        mailed about parcel 1, at attempt 2\n\
                        mailed about parcel 3, at attempt 2";
        assert_eq!(printed, expected, "{arguments:?}");
    }
    assert_eq!(site.topic("parcel").read().await.len(), 9);
}
