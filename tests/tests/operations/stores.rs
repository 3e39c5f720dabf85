//! A database for one test, of either kind.

#[cfg(feature = "postgres")]
use eventbus_tests::support::PostgresDatabase;
use eventbus_tests::support::SqliteFile;

pub enum Store {
    Sqlite(SqliteFile),
    #[cfg(feature = "postgres")]
    Postgres(PostgresDatabase),
}

impl Store {
    pub fn sqlite() -> Self {
        Self::Sqlite(SqliteFile::new())
    }

    #[cfg(feature = "postgres")]
    pub async fn postgres() -> Self {
        Self::Postgres(PostgresDatabase::new().await)
    }

    pub fn url(&self) -> String {
        match self {
            Self::Sqlite(file) => file.url(),
            #[cfg(feature = "postgres")]
            Self::Postgres(database) => database.url(),
        }
    }
}

/// Runs each of these `async fn(Store)` as one test for each kind of database.
macro_rules! on_each_store {
    ($($name:ident),* $(,)?) => {
        mod sqlite {$(
            #[tokio::test]
            async fn $name() {
                super::$name(super::Store::sqlite()).await;
            }
        )*}

        #[cfg(feature = "postgres")]
        mod postgres {$(
            #[tokio::test]
            async fn $name() {
                super::$name(super::Store::postgres().await).await;
            }
        )*}
    };
}
