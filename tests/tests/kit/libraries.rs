//! The kit with handlers of other database libraries.

use eventbus::testing::TestDatabase;
use eventbus::{Config, Delivery};
use eventbus_tests::libraries::{Library, Pool};
use eventbus_tests::support::PostgresDatabase;

use crate::fixture::*;

/// The table's one name in several tests shows that each has a schema of its own.
async fn books_in_virtual_time(library: Library, database: TestDatabase) {
    let pool = Pool::new(library, database.url(), 2);
    let mut transaction = pool.begin().await.unwrap();
    transaction.sql().execute("create table entry (number bigint primary key)").await.unwrap();
    transaction.commit().await;
    let book = pool.transactional("book", Config::fifo(), |placed: Delivery<Placed>, mut sql| {
        Box::pin(async move {
            Ok(sql.execute(&format!("insert into entry values ({})", placed.order)).await?)
        })
    });
    let broker = pool.lend(alone(book)).test(&database).await.unwrap();
    let mut transaction = pool.begin().await.unwrap();
    for _ in 0..2 {
        let hour = std::time::Duration::from_secs(3600);
        transaction.sql().publish(&broker, placed(1)).delay(hour).await.unwrap();
    }
    transaction.commit().await;
    broker.settle().await;
    broker.handled::<Placed>("book").assert_one();
    assert_eq!(broker.parked::<Placed>("book").assert_one().attempts(), 5);
}

#[tokio::test]
async fn on_postgres() {
    let server = PostgresDatabase::new().await;
    for library in [Library::TokioPostgres, Library::DieselAsync, Library::SeaOrm, Library::Sqlx08]
    {
        books_in_virtual_time(library, TestDatabase::postgres(&server.url()).await.unwrap()).await;
    }
}

#[tokio::test]
async fn on_sqlite() {
    books_in_virtual_time(Library::SeaOrm, TestDatabase::sqlite().await.unwrap()).await;
}
