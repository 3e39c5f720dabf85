//! The test kit, used as its manual says.

#![cfg(feature = "testing")]

/// Makes `async fn name(engine: Embedded)` into the tests `name::memory` and `name::sqlite`.
macro_rules! on_both {
    (async fn $name:ident($engine:ident: Embedded $(,)?) $body:block) => {
        mod $name {
            use super::*;

            async fn scenario($engine: Embedded) $body

            #[tokio::test]
            async fn memory() {
                scenario(Embedded::Memory).await;
            }

            #[tokio::test]
            async fn sqlite() {
                scenario(Embedded::Sqlite).await;
            }
        }
    };
}

mod assertions;
mod fixture;
mod hostile;
mod isolation;
mod time;
