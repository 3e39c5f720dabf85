//! The test kit, used as its manual says.

#![cfg(feature = "testing")]

/// Makes `async fn name(engine: Engine)` into one test for each engine, such as `name::sqlite`.
macro_rules! on_each_engine {
    (async fn $name:ident($engine:ident: Engine $(,)?) $body:block) => {
        mod $name {
            use super::*;

            async fn scenario($engine: Engine) $body

            #[tokio::test]
            async fn memory() {
                scenario(Engine::Memory).await;
            }

            #[tokio::test]
            async fn sqlite() {
                scenario(Engine::Sqlite).await;
            }

            #[cfg(feature = "postgres")]
            #[tokio::test]
            async fn postgres() {
                scenario(Engine::Postgres).await;
            }
        }
    };
}

mod assertions;
mod fixture;
mod flow;
mod hostile;
mod isolation;
#[cfg(feature = "libraries")]
mod libraries;
#[cfg(feature = "postgres")]
mod postgres;
mod sagas;
mod schedules;
mod time;
