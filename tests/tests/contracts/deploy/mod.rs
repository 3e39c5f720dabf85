//! The deploy check. A "binary" here is a builder with consumers of its own.

mod scenarios;

use eventbus::{Broker, Builder, Config, Delivery, Error, Memory, Message, Registration};
#[cfg(feature = "postgres")]
use eventbus_tests::support::PostgresDatabase;
use eventbus_tests::support::SqliteFile;
use sqlx::AssertSqlSafe;

macro_rules! on_each_engine {
    ($($scenario:ident,)*) => {
        mod sqlite {$(
            #[tokio::test]
            async fn $scenario() {
                let store = super::Store::Sqlite(super::SqliteFile::new());
                super::scenarios::$scenario(store).await;
            }
        )*}
        #[cfg(feature = "postgres")]
        mod postgres {$(
            #[tokio::test]
            async fn $scenario() {
                let store = super::Store::Postgres(super::PostgresDatabase::new().await);
                super::scenarios::$scenario(store).await;
            }
        )*}
    };
}

on_each_engine! {
    a_backlog_that_decodes_is_safe_and_is_left_as_it_was,
    the_events_that_it_calls_undecodable_are_those_that_a_deploy_parks,
    handled_events_count_only_for_a_new_consumer_that_starts_at_the_earliest,
    each_lane_is_read_from_its_own_cursor,
    delayed_events_and_retries_are_decoded_too,
    a_dead_letter_is_a_problem_unless_it_was_undecodable_before,
    an_upcast_is_run_and_its_panic_is_reported,
    dropping_a_version_that_still_waits_is_a_problem,
    a_backlog_is_stranded_unless_it_is_taken_over_or_ignored,
    a_consumer_that_only_leaves_out_is_no_orphan,
    a_change_of_ordering_is_safe_and_one_to_broadcast_is_refused_as_by_run,
    lacking_a_version_that_a_live_node_publishes_is_a_problem,
    a_late_rename_takes_over_the_stranded_backlog,
    a_store_without_tables_is_refused_and_gets_none,
}

enum Store {
    Sqlite(SqliteFile),
    #[cfg(feature = "postgres")]
    Postgres(PostgresDatabase),
}

impl Store {
    fn url(&self) -> String {
        match self {
            Self::Sqlite(file) => file.url(),
            #[cfg(feature = "postgres")]
            Self::Postgres(database) => database.url(),
        }
    }

    async fn run(&self, binary: Builder) -> Broker {
        binary.run(self.url()).await.unwrap()
    }

    async fn check(&self, binary: Builder) -> String {
        let report = binary.check_deploy(self.url()).await.unwrap();
        assert_eq!(report.is_safe(), report.to_string().starts_with("safe to deploy"));
        report.to_string()
    }

    async fn execute(&self, statement: &str) {
        match self {
            Self::Sqlite(file) => {
                let statement = AssertSqlSafe(statement.replace("eventbus.", "eventbus_"));
                sqlx::raw_sql(statement).execute(&file.pool().await).await.unwrap();
            }
            #[cfg(feature = "postgres")]
            Self::Postgres(database) => {
                let statement = AssertSqlSafe(statement.to_owned());
                sqlx::raw_sql(statement).execute(&database.pool().await).await.unwrap();
            }
        }
    }

    /// As if an earlier type, whose `cents` were text, had written the events with this key.
    async fn spoil(&self, key: u32) {
        let outbox = (!matches!(self, Self::Sqlite(_))).then_some("outbox");
        for table in ["delayed", "log", "delivery"].into_iter().chain(outbox) {
            let payload = format!(r#"{{"account":{key},"cents":"ten"}}"#);
            let update = format!("update eventbus.{table} set payload = '{payload}'");
            self.execute(&format!("{update} where key = '{key}'")).await;
        }
    }
}

fn binary(consumers: impl IntoIterator<Item = Registration>) -> Builder {
    consumers.into_iter().fold(eventbus::builder().only([""; 0]), Builder::subscribe)
}

fn taking<M: Message>(id: &str, config: Config) -> Registration {
    Registration::new(id, config, async |_: Delivery<M>| {})
}

#[tokio::test]
async fn the_memory_engine_is_refused() {
    let error = binary([]).check_deploy(Memory).await.unwrap_err();
    assert!(matches!(&error, Error::Refused(why) if why.contains("no backlog")), "{error}");
}

#[tokio::test]
async fn a_missing_file_is_an_error_and_is_not_created() {
    let file = SqliteFile::new();
    let error = binary([]).check_deploy(file.url()).await.unwrap_err();
    assert!(error.to_string().contains("check that the file exists"), "{error}");
    assert!(!file.path().exists());
}

#[tokio::test]
async fn a_mistake_in_the_set_up_is_reported_as_by_run() {
    let checked =
        eventbus::builder().only(["mistyped"]).check_deploy(SqliteFile::new().url()).await;
    assert!(matches!(checked, Err(Error::Setup { .. })), "{checked:?}");
}
