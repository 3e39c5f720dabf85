//! Running the bus's async calls on a connection that blocks, and may not leave its thread.

use std::ops::ControlFlow;

use async_trait::async_trait;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

use super::bridge::{hand_over, storage_error};
use super::{BlockingConnection, Database, Statement};
use crate::error::{Error, Result};
use crate::store::connection::{self, Connection, TakeRow};

/// Stands for the connection, and passes each statement to it.
struct StandIn {
    database: Database,
    requests: mpsc::UnboundedSender<(Statement<'static>, oneshot::Sender<Result<Vec<String>>>)>,
}

/// Runs `call` on this thread, which may or may not belong to a runtime.
pub(crate) fn block_on<C: BlockingConnection, T, Call: Future<Output = Result<T>>>(
    runtime: &Handle,
    connection: &mut C,
    call: impl FnOnce(Box<dyn Connection>) -> Call,
) -> Result<T> {
    let (database, (requests, mut received)) = (connection.database(), mpsc::unbounded_channel());
    let calling = call(Box::new(StandIn { database, requests }));
    let serving = async {
        while let Some((statement, answer)) = received.recv().await {
            let _ = answer.send(connection.query(&statement).map_err(|error| {
                let code = C::error_code(&error);
                storage_error(error.into(), code, database)
            }));
        }
        std::future::pending().await
    };
    // A few rare cases ask the store on a connection of its own.
    let _entered = runtime.enter();
    pollster::block_on(tokio::task::unconstrained(async {
        tokio::select! {
            biased;
            outcome = calling => outcome,
            never = serving => never,
        }
    }))
}

#[async_trait]
impl Connection for StandIn {
    fn database(&self) -> &'static str {
        self.database.name()
    }

    fn is_applications(&self) -> bool {
        true
    }

    async fn run(
        &mut self,
        statement: connection::Statement<'_>,
        take: TakeRow<'_>,
    ) -> Result<ControlFlow<()>> {
        let (answer, answered) = oneshot::channel();
        let _ = self.requests.send((Statement::new(statement, self.database).into_owned(), answer));
        hand_over(answered.await.map_err(|gone| Error::Storage(gone.into()))??, take)
    }
}
