//! rdkafka panics on a header whose name is not UTF-8, and offers no way to ask first. Where a panic
//! unwinds, the header is left out. Where it ends the process, a panic hook first stores the header's
//! place, so that the next node leaves it out.

use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Once};
use std::time::Duration;

use rdkafka::message::Headers;
use tokio::runtime::Handle;

use crate::consumer::progress::LaneId;
use crate::event::record::Position;
use crate::store::sql::{SqlStore, codec, query};

const STORE_TIMEOUT: Duration = Duration::from_secs(10);

/// A panic has been caught, so none ends this process.
static UNWINDS: AtomicBool = AtomicBool::new(false);

thread_local! {
    static LANE: RefCell<Option<ReadLane>> = const { RefCell::new(None) };
    static HEADER: Cell<Option<(Position, usize)>> = const { Cell::new(None) };
}

/// The lane whose records a thread is decoding.
pub(super) struct ReadLane {
    pub runtime: Handle,
    pub store: Arc<SqlStore>,
    pub id: LaneId,
    /// The bad headers that it has yet to pass.
    pub known: Vec<(Position, usize)>,
}

impl ReadLane {
    /// This thread decodes the lane's records from now on.
    pub fn enter(self) {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let previous = panic::take_hook();
            panic::set_hook(Box::new(move |panic| {
                let Some(header) = HEADER.take() else { return previous(panic) };
                if !UNWINDS.load(Relaxed) {
                    LANE.take().into_iter().for_each(|lane| lane.store_bad(header));
                    previous(panic);
                }
            }));
        });
        LANE.set(Some(self));
    }

    fn store_bad(mut self, header: (Position, usize)) {
        self.known.push(header);
        let set =
            query!("statements/set_bad_headers").bind(self.id).bind(codec::to_json(&self.known));
        let write = async {
            let mut session = self.store.begin().await?;
            session.run(set).await?;
            session.commit().await
        };
        // If it fails, the next node meets the header too, and tries again.
        let _ = self.runtime.block_on(async { tokio::time::timeout(STORE_TIMEOUT, write).await });
    }
}

/// A header's name and value, if it has both. `position` is that of its record.
pub(super) fn read(
    headers: &impl Headers,
    position: Position,
    index: usize,
) -> Option<(&str, &[u8])> {
    HEADER.set(Some((position, index)));
    let header = panic::catch_unwind(AssertUnwindSafe(|| headers.try_get(index)));
    HEADER.set(None);
    let header = header.inspect_err(|_| UNWINDS.store(true, Relaxed)).ok()??;
    Some((header.key, header.value?))
}
